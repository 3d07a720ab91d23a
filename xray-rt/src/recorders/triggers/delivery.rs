//! One delivery of a signal: who sent it, and what it interrupted.

use std::ffi::{c_int, c_void};

use libc::{siginfo_t, ucontext_t};

/// The kernel puts a signal's information and its context in one frame, closer together than this.
const FRAME_SPAN: usize = 4096;

/// The arguments of a running signal handler. It lives in that handler's stack frame.
pub struct Delivery {
    pub signal: c_int,
    pub info: *mut siginfo_t,
    pub context: *mut c_void,
}

impl Delivery {
    /// `None` if the program has saved our handler with `signal()`, which drops `SA_SIGINFO`, and
    /// has called it or put it back. The other two arguments then hold anything.
    fn details(&self) -> Option<(&siginfo_t, &ucontext_t)> {
        let (info, context) = (self.info.cast_const(), self.context.cast::<ucontext_t>());
        let is_frame = (size_of::<siginfo_t>()..FRAME_SPAN)
            .contains(&info.addr().abs_diff(context.addr()))
            && context.addr() > 2 * FRAME_SPAN
            && info.is_aligned()
            && context.is_aligned();
        // SAFETY: they lie as in a signal's frame, which lasts until the handler returns.
        let details = is_frame.then(|| unsafe { (&*info, &*context) });
        details.filter(|(info, _)| info.si_signo == self.signal)
    }

    pub fn context(&self) -> Option<&ucontext_t> {
        self.details().map(|(_, context)| context)
    }

    /// `si_code`. It is positive for a fault, and an unknown origin counts as one.
    pub fn code(&self) -> c_int {
        self.details().map_or(libc::SI_KERNEL, |(info, _)| info.si_code)
    }

    /// Whether the thread's own instruction caused it. The kernel lets no program ignore that.
    pub fn is_fault(&self) -> bool {
        self.code() > 0
    }

    /// Whether it may come from `abort`, which ends the process even if the signal does not.
    pub fn may_be_abort(&self) -> bool {
        self.signal == libc::SIGABRT && self.code() == libc::SI_TKILL
    }

    /// Sends the signal to this thread again. It keeps its information, so that a core dump has the
    /// address of the fault, or the sender.
    pub fn repeat(&self) {
        let (process, thread) = (std::process::id(), rustix::thread::gettid().as_raw_pid());
        // SAFETY: the information is valid for reads, and a process may send any to itself.
        unsafe {
            let queue = |info: *const siginfo_t| {
                libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, self.signal, info)
            };
            if self.details().is_none_or(|(info, _)| queue(info) != 0) {
                libc::raise(self.signal);
            }
        }
    }
}
