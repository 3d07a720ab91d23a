//! The tracer's own threads. They are not traced, take no signal that is meant for the program, and
//! have [descriptors of their own](crate::os::leave_shared_table).

use std::ffi::CStr;
use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use xray_buffers::with_signals_blocked;

use crate::error::Error;
use crate::os::{Pthread, Relay, leave_shared_table};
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
            unsafe { leave_shared_table(None) };
        }
        relay.serving(work)
    };
    spawn_untraced(Builder::new().name(name.to_owned()).stack_size(STACK_SIZE), work)
        .map_err(cannot_start)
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
        // SAFETY: the caller's promise is passed on.
        *lock(&shared.0) = Some(unsafe { leave_shared_table(Some(descriptor)) });
        shared.1.notify_one();
        work()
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
    with_signals_blocked(|| Pthread::spawn(untraced(work)))
}

/// The caller must share the program's descriptors.
pub fn start_relay() -> Result<Arc<Relay>, Error> {
    let builder = Builder::new().name("xray-warnings".into()).stack_size(RELAY_STACK_SIZE);
    Relay::start(|work| spawn_untraced(builder, work)).map_err(cannot_start)
}

fn spawn_untraced<T: Send + 'static>(
    builder: Builder,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    with_signals_blocked(|| builder.spawn(untraced(work)))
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
