//! The one word that every traced call looks at, and what else the trampolines read.
//!
//! Its page is wiped on `fork`, however the child is made. So a child finds the gate shut and no
//! [`Process`], and never touches its parent's buffers or a lock that some other thread held.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use super::arch::Settings;
use super::process::Process;

/// 0 while there is nothing to do. Otherwise flags, under a number that rises with each toggle and
/// each change of recorders or handlers. A thread that sees a new value takes the slow path.
#[derive(Clone, Copy, PartialEq)]
pub struct Epoch(pub u64);

impl Epoch {
    pub const SHUT: Self = Self(0);
    pub const RECORDING: u64 = 1;
    /// Sleds are being rewritten, so entries and exits may be missing.
    pub const REWRITING: u64 = 2;
    pub const HANDLERS: u64 = 4;
    /// This is a forked child under `xray record`, and has yet to ask for a log of its own.
    pub const UNANNOUNCED: u64 = 8;
    const FLAGS: u64 = 15;

    pub fn next(flags: u64) -> Self {
        // Not wiped, so that a child repeats no epoch that its thread has seen in the parent.
        static LAST: AtomicU64 = AtomicU64::new(0);
        let number = LAST.fetch_add(Self::FLAGS + 1, Relaxed) + Self::FLAGS + 1;
        if flags & !Self::REWRITING == 0 { Self::SHUT } else { Self(number | flags) }
    }

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self != Self::SHUT
    }

    #[inline(always)]
    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    /// Whether the trampolines can do all that is needed by themselves.
    pub fn is_plain_recording(self) -> bool {
        self.0 & Self::FLAGS == Self::RECORDING
    }
}

#[repr(C)]
pub struct Gate {
    pub wiped: Wiped,
    pub settings: Settings,
}

#[repr(C, align(4096))]
pub struct Wiped {
    pub epoch: AtomicU64,
    pub process: AtomicPtr<Process>,
    /// A thread has taken on what [`Epoch::UNANNOUNCED`] asks for.
    pub announcing: AtomicBool,
}

pub static GATE: Gate = Gate {
    wiped: Wiped {
        epoch: AtomicU64::new(0),
        process: AtomicPtr::new(std::ptr::null_mut()),
        announcing: AtomicBool::new(false),
    },
    settings: Settings::zeroed(),
};

impl Gate {
    pub fn wipe_on_fork(&'static self) -> io::Result<()> {
        let page = std::ptr::from_ref(&self.wiped).cast_mut().cast();
        // SAFETY: that part is exactly one page, and all zeroes is its first state. A gate that is
        // all zeroes is in anonymous memory, as this advice requires.
        match unsafe { libc::madvise(page, size_of::<Wiped>(), libc::MADV_WIPEONFORK) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    #[inline(always)]
    pub fn epoch(&self) -> Epoch {
        Epoch(self.wiped.epoch.load(Acquire))
    }

    pub fn set(&self, epoch: Epoch) {
        self.wiped.epoch.store(epoch.0, Release);
    }
}
