//! The tracer's own threads. They are not traced, take no signal that is meant for the program, and
//! have [descriptors of their own](crate::os::leave_shared_table).
//!
//! The program's global allocator and panic hook can run on them too. If those use a descriptor of
//! the program's there, its number is closed, or is that of a log or socket of the tracer's.

use std::ffi::CStr;
use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use xray_buffers::with_signals_blocked;

use super::last_thread::{counted, exit_if_program_has_ended};
use crate::error::Error;
use crate::os::{DEFAULT_STACK_SIZE, Pthread, Relay, leave_shared_table};
use crate::probe::thread;
use crate::sync::lock;

/// How long one of them, stalled by a disk or a pipe, can hold up the end of the process.
pub const EXIT_WAIT: Duration = Duration::from_secs(10);
/// In a program that has called `mlockall`, all of a stack is locked.
const STACK_SIZE: usize = 512 << 10;
const RELAY_STACK_SIZE: usize = 128 << 10;

/// Starts a thread that can [`crate::os::warn`].
///
/// Started by a thread of the program, it has none of the program's descriptors, and the program
/// has none of those that it opens. Started by one of the tracer's, it shares that thread's.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let inherited = Relay::with_current(|relay| relay.cloned());
    let is_started_by_program = inherited.is_none();
    let relay = inherited.map_or_else(start_relay, Ok)?;
    let work = move || {
        if is_started_by_program {
            // SAFETY: as this function's callers are told, `work` brings no descriptor along.
            // That the program's allocator and panic hook use none is assumed.
            unsafe { leave_shared_table(None) };
        }
        counted(|| relay.serving(work))
    };
    let builder = Builder::new().name(name.to_owned()).stack_size(STACK_SIZE);
    with_signals_blocked(|| builder.spawn(untraced(work))).map_err(cannot_start)
}

/// Starts a thread that takes `descriptor` out of the program's table, and returns once it has.
/// To warn, `work` needs [`start_relay`].
///
/// # Safety
///
/// `work` must own `descriptor`, and no other that is open now.
pub unsafe fn spawn_taking<T: Send + 'static>(
    name: &'static CStr,
    descriptor: RawFd,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Pthread<T>, Error> {
    let has_left = Arc::new((Mutex::new(None), Condvar::new()));
    let shared = has_left.clone();
    let thread = spawn_plain(move || {
        let _ = rustix::thread::set_name(name);
        // SAFETY: the caller's promise is passed on. That the program's allocator and panic hook
        // use no descriptor is assumed.
        *lock(&shared.0) = Some(unsafe { leave_shared_table(Some(descriptor)) });
        shared.1.notify_one();
        counted(work)
    });
    let thread = thread.map_err(cannot_start)?;
    let has_left = has_left.1.wait_while(lock(&has_left.0), |it| it.is_none());
    if has_left.is_ok_and(|it| *it == Some(true)) {
        // SAFETY: the owner now uses the copy in the thread's table, so this one has no owner.
        unsafe { rustix::io::close(descriptor) };
    }
    Ok(thread)
}

/// Starts a thread that shares its caller's descriptors. See [`Pthread`] for where it is needed.
pub fn spawn_plain<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Pthread<T>> {
    with_signals_blocked(|| Pthread::spawn(DEFAULT_STACK_SIZE, untraced(work)))
}

/// The caller must share the program's descriptors. The relay does too, so it is the one that looks
/// out for the end of the program's last thread.
pub fn start_relay() -> Result<Arc<Relay>, Error> {
    let spawn = |serve| {
        let work = untraced(|| {
            let _ = rustix::thread::set_name(c"xray-warnings");
            counted(serve)
        });
        with_signals_blocked(|| Pthread::spawn(RELAY_STACK_SIZE, work))
    };
    Relay::start(spawn, exit_if_program_has_ended).map_err(cannot_start)
}

fn untraced<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    || {
        thread::ignore_this_thread();
        work()
    }
}

fn cannot_start(error: io::Error) -> Error {
    Error::system("start the tracer's thread", "raise the limit on threads")(error)
}
