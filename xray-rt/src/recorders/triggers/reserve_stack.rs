//! A stack for the work of signal handlers, which one thread has at a time.
//!
//! A signal stack can be as small as 8 KiB. If the program's handler aborts on it, the frames of two
//! signals leave a few hundred bytes, so getting here takes less than that in a debug build too. The
//! stack is static, since a crash may be for lack of memory.

use std::cell::UnsafeCell;
use std::ffi::c_long;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{Acquire, Release};

use xray_buffers::arch::call_on_stack;

const SIZE: usize = 64 << 10;
const RETRY_MICROSECONDS: u32 = 1_000;

static mut STACK: MaybeUninit<[u128; SIZE / size_of::<u128>()]> = MaybeUninit::uninit();
/// The process in which a thread has the stack, or 0. To a forked child it is thus free.
static OWNER: AtomicI32 = AtomicI32::new(0);

/// A value that only the thread on the reserve stack uses.
pub struct Guarded<T>(UnsafeCell<T>);

// SAFETY: one thread has the stack at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Waits for the stack, and runs `work` on it. `work` must not come back here.
    ///
    /// Signals are blocked meanwhile. Their handlers could wait for this thread, and the kernel would
    /// put their frames over those on the signal stack, which it takes to be free.
    pub fn with(&self, work: &mut dyn FnMut(&mut T)) {
        extern "C" fn run<T>(job: *mut u8) {
            // SAFETY: this is the job that is passed below, by the thread that has the stack.
            unsafe {
                let (work, value) = &mut *job.cast::<(&mut dyn FnMut(&mut T), *mut T)>();
                work(&mut **value);
            }
        }
        let mut job = (work, self.0.get());
        let mask = set_mask(u64::MAX);
        acquire();
        // SAFETY: the stack is this thread's until it is released, and its end is aligned.
        unsafe { call_on_stack((&raw mut job).cast(), run::<T>, (&raw mut STACK).add(1).cast()) };
        OWNER.store(0, Release);
        set_mask(mask);
    }
}

fn acquire() {
    // SAFETY: neither call takes a pointer.
    unsafe {
        let process = libc::getpid();
        while OWNER.swap(process, Acquire) == process {
            libc::usleep(RETRY_MICROSECONDS);
        }
    }
}

/// Returns the mask that it replaced. The C library's sets are 16 times as large as the kernel's.
fn set_mask(mask: u64) -> u64 {
    let (mut old, how) = (0_u64, libc::SIG_SETMASK as c_long);
    // SAFETY: both sets have the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &raw mut old, size_of::<u64>()) };
    old
}
