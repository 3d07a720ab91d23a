//! The thread that writes a stream's log, and its completion when the process exits.

use std::io;
use std::mem::MaybeUninit;
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use xray_buffers::{Catalog, LogFile, Stream, Summary};

use super::control::{Process, lock};
use super::thread;
use crate::Error;

/// How long a stalled disk or pipe can hold up the exit of the process.
const EXIT_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Phase {
    #[default]
    Running,
    Ending,
    Ended,
}

#[derive(Default)]
struct Progress {
    phase: Mutex<Phase>,
    changed: Condvar,
}

impl Progress {
    fn advance_to(&self, next: Phase) {
        let mut phase = lock(&self.phase);
        if *phase < next {
            *phase = next;
        }
        self.changed.notify_all();
    }

    fn reaches(&self, awaited: Phase, within: Duration) -> bool {
        let result = self.changed.wait_timeout_while(lock(&self.phase), within, |it| *it < awaited);
        *result.unwrap_or_else(PoisonError::into_inner).0 >= awaited
    }
}

/// The streams of a process.
#[derive(Default)]
pub struct LiveStreams(Mutex<Vec<Arc<Progress>>>);

pub struct StreamThread {
    progress: Arc<Progress>,
    handle: JoinHandle<io::Result<Summary>>,
}

impl LiveStreams {
    pub fn spawn(
        &self,
        stream: Stream,
        catalog: Arc<Catalog>,
        mut file: LogFile,
    ) -> Result<StreamThread, Error> {
        static AT_EXIT: Once = Once::new();
        // SAFETY: the C library also runs, and so forgets, the handler if this module is unloaded.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(end_all_streams) });

        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let handle = spawn_quietly("xray-stream", move || {
            let result =
                stream.run(&catalog, &mut file, |wait| shared.reaches(Phase::Ending, wait));
            shared.advance_to(Phase::Ended);
            result
        })?;
        let mut live = lock(&self.0);
        live.retain(|stream| Arc::strong_count(stream) > 1);
        live.push(progress.clone());
        Ok(StreamThread { progress, handle })
    }
}

impl StreamThread {
    pub fn finish(self) -> io::Result<Summary> {
        self.progress.advance_to(Phase::Ending);
        self.handle.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")))
    }
}

extern "C" fn end_all_streams() {
    let Some(process) = Process::existing() else { return };
    for stream in lock(&process.streams.0).iter() {
        stream.advance_to(Phase::Ending);
        stream.reaches(Phase::Ended, EXIT_WAIT);
    }
}

/// Starts a thread that is not traced and takes no signal: neither one meant for the program, nor
/// the `SIGPIPE` or `SIGXFSZ` of a failed write.
fn spawn_quietly<T: Send + 'static>(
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
