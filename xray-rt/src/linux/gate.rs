//! The one word that every traced call looks at, and what else the trampolines read.
//!
//! The page is wiped on `fork`, however the child is made. So a child finds the gate shut and no
//! [`Process`], and never touches its parent's buffers or a lock that some other thread held.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::arch::Settings;
use super::control::Process;

#[repr(C, align(4096))]
pub struct Gate {
    /// 0 while nothing records. Otherwise it changes with each toggle and each new recorder, and
    /// is odd while sleds are being rewritten. A thread that sees a new value takes the slow path.
    pub epoch: AtomicU64,
    pub settings: Settings,
    pub process: AtomicPtr<Process>,
}

pub static GATE: Gate = Gate {
    epoch: AtomicU64::new(0),
    settings: Settings::zeroed(),
    process: AtomicPtr::new(std::ptr::null_mut()),
};

/// Outside the page, so that a child repeats no epoch that its thread has seen in the parent.
static LAST_EPOCH: AtomicU64 = AtomicU64::new(0);

impl Gate {
    pub fn wipe_on_fork(&'static self) -> io::Result<()> {
        let page = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the gate is exactly one page, and all zeroes is its first state. Being all
        // zeroes puts it in anonymous memory, as this advice requires.
        match unsafe { libc::madvise(page, size_of::<Self>(), libc::MADV_WIPEONFORK) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    #[inline(always)]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    /// Two new epochs: one for while sleds are rewritten, and one for afterwards.
    pub fn next_epochs() -> (u64, u64) {
        let last = LAST_EPOCH.fetch_add(2, Relaxed);
        (last + 1, last + 2)
    }

    pub fn is_steady(epoch: u64) -> bool {
        epoch.is_multiple_of(2)
    }

    pub fn open(&self, epoch: u64) {
        self.epoch.store(epoch, Release);
    }

    pub fn shut(&self) {
        self.epoch.store(0, Release);
    }
}
