//! Holds signals off for a moment.

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// Runs `work` with all signals blocked on this thread.
pub fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    with_blocked(&set_of(None), work)
}

/// Runs `write`, and drops the signal that comes with its error: the program did not cause that.
pub fn without_write_signals<R>(write: impl FnOnce() -> std::io::Result<R>) -> std::io::Result<R> {
    let signals = set_of(Some(&[libc::SIGPIPE, libc::SIGXFSZ]));
    with_blocked(&signals, || {
        write().inspect_err(|error| {
            if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::EFBIG)) {
                let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
                // SAFETY: the set and the time are valid for reads, and no details are asked for.
                unsafe { libc::sigtimedwait(&signals, std::ptr::null_mut(), &no_wait) };
            }
        })
    })
}

/// `None` for all.
fn set_of(signals: Option<&[c_int]>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are the empty set, and `set` is valid for writes.
    unsafe {
        match signals {
            None => _ = libc::sigfillset(set.as_mut_ptr()),
            Some(signals) => {
                signals.iter().for_each(|&it| _ = libc::sigaddset(set.as_mut_ptr(), it))
            }
        }
        set.assume_init()
    }
}

fn with_blocked<R>(signals: &libc::sigset_t, work: impl FnOnce() -> R) -> R {
    let mut before = set_of(Some(&[]));
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut before) };
    let result = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}
