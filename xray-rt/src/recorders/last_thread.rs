//! Ends a process in which only the tracer's threads are left.
//!
//! The C library calls `exit(0)` when the last thread ends, as after `main` has called
//! `pthread_exit`. It counts the tracer's threads too, so they have to do that in its place.

use std::sync::Mutex;

use rustix::fs::stat;
use rustix::io::Errno;

use crate::os::{DEFAULT_STACK_SIZE, Pthread};
use crate::probe::PerProcess;
use crate::sync::lock;

/// Never more than there are: a thread counts itself only while it runs.
static OWN_THREADS: PerProcess<Mutex<u64>> = PerProcess::new();

/// Runs `work`, with this thread counted as one of the tracer's.
pub fn counted<T>(work: impl FnOnce() -> T) -> T {
    struct Counted(&'static Mutex<u64>);
    impl Drop for Counted {
        fn drop(&mut self) {
            *lock(self.0) -= 1;
        }
    }
    let _counted = OWN_THREADS.get().ok().inspect(|count| *lock(count) += 1).map(Counted);
    work()
}

/// The caller must share the program's descriptors, to which `exit` flushes the program's output.
/// This opens no file, as that would take one of the program's numbers.
pub fn exit_if_program_has_ended() {
    let Some(own_threads) = OWN_THREADS.existing().map(lock) else { return };
    // A main thread that has ended has no executable, but is still listed. The directory has a
    // link for each thread, and two more.
    let has_main_ended = || stat(c"/proc/self/exe").is_err_and(|error| error == Errno::NOENT);
    let are_others_ours =
        || stat(c"/proc/self/task").is_ok_and(|it| it.st_nlink == *own_threads + 3);
    // The first look could have come before `/proc` was mounted.
    if has_main_ended() && are_others_ours() && has_main_ended() {
        // Exit hooks may wait for the caller. The new thread is not counted, so there is only one.
        let _ = Pthread::spawn(DEFAULT_STACK_SIZE, exit);
    }
}

fn exit() {
    // SAFETY: zeroes are the empty set, and no other thread is left that would call `exit`.
    unsafe {
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        libc::exit(0)
    }
}
