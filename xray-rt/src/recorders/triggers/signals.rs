//! Catches signals for the triggers, and passes them on to whatever had them before.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGSEGV, sigaction, siginfo_t};

use super::signal_names::FATAL;
use super::watch::each_watch;
use crate::error::Error;
use crate::os::keeping_errno;
use crate::sync::lock;

const SIGNALS: usize = 65;

/// By signal, the action before ours. One that is replaced is leaked: a handler may be reading it.
static PREVIOUS: [AtomicPtr<sigaction>; SIGNALS] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; SIGNALS];
/// By signal, the number of [`Caught`], plus one for ever if another handler has chained to ours.
static CATCHERS: Mutex<[u32; SIGNALS]> = Mutex::new([0; SIGNALS]);

/// The last to be dropped puts the previous action back.
pub struct Caught(c_int);

pub fn catch(signal: c_int) -> Result<Caught, Error> {
    Error::check_limit("a signal's number", signal as u64, 1..=SIGNALS as u64 - 1)?;
    let catchers = &mut lock(&CATCHERS)[signal as usize];
    if *catchers == 0 {
        let install = || {
            let before = exchange(signal, None)?;
            if previous(signal).is_none_or(|it| {
                (it.sa_sigaction, it.sa_flags) != (before.sa_sigaction, before.sa_flags)
            }) {
                PREVIOUS[signal as usize].store(Box::into_raw(Box::new(before)), Release);
            }
            exchange(signal, Some(&ours(signal, before)))
        };
        install().map_err(Error::system("catch the signal", "choose another, such as SIGUSR1"))?;
    }
    *catchers += 1;
    Ok(Caught(signal))
}

impl Drop for Caught {
    fn drop(&mut self) {
        let catchers = &mut lock(&CATCHERS)[self.0 as usize];
        if *catchers > 1 || is_ours(self.0) && exchange(self.0, previous(self.0)).is_ok() {
            *catchers -= 1;
        }
    }
}

/// A handler from `before` keeps its mask and its stack. After an overflow there is only the other
/// stack, which Rust sets up.
fn ours(signal: c_int, before: sigaction) -> sigaction {
    let is_handled = ![SIG_DFL, SIG_IGN].contains(&before.sa_sigaction);
    let kept = if is_handled {
        before.sa_flags & (libc::SA_RESTART | libc::SA_ONSTACK)
    } else {
        libc::SA_RESTART
    };
    let stack =
        if !is_handled && [SIGSEGV, SIGBUS].contains(&signal) { libc::SA_ONSTACK } else { 0 };
    sigaction {
        sa_sigaction: handle as *const () as usize,
        sa_flags: libc::SA_SIGINFO | kept | stack,
        ..before
    }
}

fn is_ours(signal: c_int) -> bool {
    exchange(signal, None).is_ok_and(|it| it.sa_sigaction == handle as *const () as usize)
}

fn previous(signal: c_int) -> Option<&'static sigaction> {
    // SAFETY: the pointer is null or from `Box::into_raw`, and is never freed.
    unsafe { PREVIOUS[signal as usize].load(Acquire).as_ref() }
}

fn exchange(signal: c_int, new: Option<&sigaction>) -> io::Result<sigaction> {
    // SAFETY: zeroes are a valid action, and a new one is ours or one that was in place before.
    unsafe {
        let mut old = std::mem::zeroed();
        let result =
            libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old);
        if result == 0 { Ok(old) } else { Err(io::Error::last_os_error()) }
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let mut is_trigger = false;
    keeping_errno(|| each_watch(|watch| is_trigger |= watch.on_signal(signal)));
    let Some(before) = previous(signal) else { return };
    let is_fatal = FATAL.contains(&signal);
    if ![SIG_DFL, SIG_IGN].contains(&before.sa_sigaction) {
        // Rust aborts from its handler after a stack overflow, and the stack that this is on has
        // no room for another signal.
        let steps_aside = is_fatal && signal != SIGABRT && is_ours(SIGABRT);
        let our_abort = steps_aside.then(|| exchange(SIGABRT, previous(SIGABRT)).ok()).flatten();
        call(signal, before, info, context);
        our_abort.map(|ours| exchange(SIGABRT, Some(&ours)));
    } else if is_fatal || !is_trigger {
        let _ = exchange(signal, Some(before));
        // SAFETY: this takes no pointer. The signal is blocked until the handler returns.
        unsafe { libc::raise(signal) };
    }
}

fn call(signal: c_int, action: &sigaction, info: *mut siginfo_t, context: *mut c_void) {
    if action.sa_flags & libc::SA_RESETHAND != 0 {
        let _ = exchange(signal, Some(&sigaction { sa_sigaction: SIG_DFL, ..*action }));
    }
    // SAFETY: the action had a handler, whose type its flags give, for this very signal.
    unsafe {
        if action.sa_flags & libc::SA_SIGINFO == 0 {
            std::mem::transmute::<usize, extern "C" fn(c_int)>(action.sa_sigaction)(signal);
        } else {
            type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
            std::mem::transmute::<usize, Handler>(action.sa_sigaction)(signal, info, context);
        }
    }
}
