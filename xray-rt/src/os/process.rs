//! The process's environment, CPU time and `errno`, and its hooks for `fork` and `exit`.

use std::ffi::OsString;
use std::time::Duration;

/// A variable of the environment. A setuid program has none: its caller must not choose its files.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: `getauxval` has no preconditions.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_setuid)
}

/// The time that all the process's threads have had on a CPU, or 0 if the system does not say.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs `work`, and then restores `errno`, which the traced code may be about to read.
#[inline(always)]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: it is this thread's.
    unsafe { Errno::of_this_thread().keep(work) }
}

/// The address of a thread's `errno`.
#[derive(Clone, Copy)]
pub struct Errno(*mut std::ffi::c_int);

impl Errno {
    pub const NONE: Self = Self(std::ptr::null_mut());

    #[inline(always)]
    pub fn of_this_thread() -> Self {
        // SAFETY: this has no preconditions.
        Self(unsafe { libc::__errno_location() })
    }

    /// Does what [`keeping_errno`] does.
    ///
    /// # Safety
    ///
    /// It must be the calling thread's.
    #[inline(always)]
    pub unsafe fn keep<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: a thread's `errno` lasts as long as the thread.
        let saved = unsafe { *self.0 };
        let result = work();
        // SAFETY: as above.
        unsafe { *self.0 = saved };
        result
    }
}

/// Has `hook` run when the process exits or this library is unloaded. Later hooks run first.
pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the C library runs the hook before it unloads this module.
    unsafe { libc::atexit(hook) };
}

/// Has `hook` run in each child that `fork` makes. Earlier hooks run first.
pub fn after_fork_in_child(hook: extern "C" fn()) {
    // SAFETY: the C library forgets the hook if it unloads this module.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}
