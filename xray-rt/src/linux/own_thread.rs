//! The tracer's own threads.

use std::mem::MaybeUninit;
use std::thread::JoinHandle;

use super::thread;
use crate::Error;

/// Starts a thread that is not traced and takes no signal: neither one meant for the program, nor
/// the `SIGPIPE` or `SIGXFSZ` of a failed write.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let handle = std::thread::Builder::new().name(name.to_owned()).spawn(|| {
        thread::ignore_this_thread();
        work()
    });
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    handle.map_err(|source| Error::System {
        action: "start the tracer's thread",
        source,
        remedy: "raise the limit on threads",
    })
}
