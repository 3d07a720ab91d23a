//! The thread that writes a stream's log, and its completion when the process exits.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use xray_buffers::{Catalog, LogFile, Stream, Summary};

use super::recording::log_error;
use super::{EXIT_WAIT, lock, own_thread, warn};
use crate::Error;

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
    path: PathBuf,
    /// For when nobody is left to ask the thread for it.
    error: OnceLock<io::ErrorKind>,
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
        path: PathBuf,
    ) -> Result<StreamThread, Error> {
        let progress = Arc::new(Progress { path, ..Progress::default() });
        let shared = progress.clone();
        let handle = own_thread::spawn("xray-stream", move || {
            let result =
                stream.run(&catalog, &mut file, |wait| shared.reaches(Phase::Ending, wait));
            if let Err(error) = &result {
                shared.error.get_or_init(|| error.kind());
            }
            shared.advance_to(Phase::Ended);
            result
        })?;
        let mut live = lock(&self.0);
        live.retain(|stream| Arc::strong_count(stream) > 1);
        live.push(progress.clone());
        Ok(StreamThread { progress, handle })
    }

    pub fn end_all(&self) {
        // The others have been finished, and their errors returned.
        for stream in lock(&self.0).iter().filter(|it| Arc::strong_count(it) > 1) {
            stream.advance_to(Phase::Ending);
            let has_ended = stream.reaches(Phase::Ended, EXIT_WAIT);
            if let Some(&error) =
                if has_ended { stream.error.get() } else { Some(&io::ErrorKind::TimedOut) }
            {
                warn(log_error(&stream.path)(error.into()));
            }
        }
    }
}

impl StreamThread {
    pub fn finish(self) -> io::Result<Summary> {
        self.progress.advance_to(Phase::Ending);
        self.handle.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")))
    }
}
