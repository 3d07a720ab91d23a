//! The tracer's own threads.

use std::thread::JoinHandle;

use xray_buffers::with_signals_blocked;

use super::thread;
use crate::Error;

/// Starts a thread that is not traced, and takes no signal that is meant for the program.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let untraced = || {
        thread::ignore_this_thread();
        work()
    };
    let handle =
        with_signals_blocked(|| std::thread::Builder::new().name(name.to_owned()).spawn(untraced));
    handle.map_err(|source| Error::System {
        action: "start the tracer's thread",
        source,
        remedy: "raise the limit on threads",
    })
}
