//! The tracer's own threads.

use std::thread::JoinHandle;
use std::time::Duration;

use xray_buffers::with_signals_blocked;

use crate::error::Error;
use crate::probe::thread;

/// How long one of them, stalled by a disk or a pipe, can hold up the end of the process.
pub const EXIT_WAIT: Duration = Duration::from_secs(10);

/// Starts a thread that is not traced, and takes no signal that is meant for the program.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let untraced = || {
        thread::ignore_this_thread();
        work()
    };
    with_signals_blocked(|| std::thread::Builder::new().name(name.to_owned()).spawn(untraced))
        .map_err(Error::system("start the tracer's thread", "raise the limit on threads"))
}
