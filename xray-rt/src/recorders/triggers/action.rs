//! Signal actions, and the wrappers that stand in for the program's while a trigger needs them.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, siginfo_t};

/// It is not `C-unwind`: a crate that calls such a function cannot be linked with `panic=abort`.
pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// What the kernel does with a signal. It came from the kernel, or was derived from one that did.
#[derive(Clone, Copy)]
pub struct Action(libc::sigaction);

impl Action {
    pub fn of(signal: c_int) -> io::Result<Self> {
        exchange(signal, std::ptr::null())
    }

    /// Returns the action that it replaced.
    pub fn install(&self, signal: c_int) -> io::Result<Self> {
        exchange(signal, &self.0)
    }

    pub fn to_default(self) -> Self {
        Self(libc::sigaction { sa_sigaction: SIG_DFL, ..self.0 })
    }

    /// The handler's address, `SIG_DFL` or `SIG_IGN`.
    pub fn address(&self) -> usize {
        self.0.sa_sigaction
    }

    pub fn has_handler(&self) -> bool {
        self.address() != SIG_DFL && !self.is_ignored()
    }

    pub fn is_ignored(&self) -> bool {
        self.address() == SIG_IGN
    }

    /// Whether the kernel restores the default action as it delivers the signal.
    pub fn is_one_shot(&self) -> bool {
        self.0.sa_flags & libc::SA_RESETHAND != 0
    }

    /// # Safety
    ///
    /// It must have a handler, and the arguments must be those of a signal that it was set for.
    #[inline(always)]
    pub unsafe fn call(&self, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the flags give the handler's type, and the caller vouches for the rest.
        unsafe {
            if self.0.sa_flags & libc::SA_SIGINFO == 0 {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(self.address())(signal);
            } else {
                std::mem::transmute::<usize, Handler>(self.address())(signal, info, context);
            }
        }
    }

    /// The action that runs `wrapper` with the mask, stack and flags that this one's handler has.
    fn through(&self, wrapper: Handler, signal: c_int) -> Self {
        let flags = match signal {
            _ if self.has_handler() => self.0.sa_flags,
            // After a stack overflow, only the signal stack has room.
            SIGSEGV | SIGBUS => libc::SA_RESTART | libc::SA_ONSTACK,
            // Ignoring this signal also has the kernel reap children.
            libc::SIGCHLD if self.is_ignored() => libc::SA_RESTART | libc::SA_NOCLDWAIT,
            _ => libc::SA_RESTART,
        };
        let (sa_sigaction, sa_flags) = (wrapper as usize, flags | libc::SA_SIGINFO);
        Self(libc::sigaction { sa_sigaction, sa_flags, ..self.0 })
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: a set is an array of words. The kernel fills only the first.
        let mask = |it: &Self| unsafe { (&raw const it.0.sa_mask).cast::<u64>().read() };
        let parts = |it: &Self| (it.address(), it.0.sa_flags, mask(it));
        parts(self) == parts(other)
    }
}

fn exchange(signal: c_int, new: *const libc::sigaction) -> io::Result<Action> {
    // SAFETY: zeroes are a valid action, and `new` is null or an `Action`.
    unsafe {
        let mut old = Action(std::mem::zeroed());
        let result = libc::sigaction(signal, new, &mut old.0);
        if result == 0 { Ok(old) } else { Err(io::Error::last_os_error()) }
    }
}

/// Signal handlers that each stand for one action of the program's, for ever.
///
/// The program may save a wrapper, to call it from a later handler or to put it back. If one wrapper
/// stood for whichever action was wrapped last, it could then call that later handler in a loop.
/// Nothing here allocates or waits.
pub struct Wrappers<const N: usize> {
    handlers: [Handler; N],
    wrapped: [OnceLock<Action>; N],
    used: AtomicUsize,
}

impl<const N: usize> Wrappers<N> {
    pub const fn new(handlers: [Handler; N]) -> Self {
        Self { handlers, wrapped: [const { OnceLock::new() }; N], used: AtomicUsize::new(0) }
    }

    /// The action that the handler at `index` stands for.
    pub fn wrapped(&self, index: usize) -> Option<&Action> {
        self.wrapped[index].get()
    }

    /// The action that `action` stands for, if it is a wrapper.
    pub fn behind(&self, action: &Action) -> Option<&Action> {
        self.wrapped(self.handlers.iter().position(|&it| it as usize == action.address())?)
    }

    /// Puts a wrapper in the place of `current`, which is the action of `signal`.
    pub fn wrap(&self, signal: c_int, current: &Action) -> io::Result<()> {
        let (mut original, mut expected) = (*current, current.address());
        loop {
            let wrapper = original.through(self.handler_for(&original)?, signal);
            let replaced = wrapper.install(signal)?;
            if replaced.address() == expected {
                return Ok(());
            }
            // Another thread has just set an action, which must not be lost.
            (original, expected) =
                (*self.behind(&replaced).unwrap_or(&replaced), wrapper.address());
        }
    }

    fn handler_for(&self, action: &Action) -> io::Result<Handler> {
        let known = self.wrapped.iter().position(|it| it.get() == Some(action));
        let index = known.unwrap_or_else(|| self.used.fetch_add(1, Relaxed));
        let wrapped = self.wrapped.get(index).ok_or(io::ErrorKind::QuotaExceeded)?;
        // Only the thread that took a new index finds its place empty, so this never waits.
        wrapped.get_or_init(|| *action);
        Ok(self.handlers[index])
    }
}
