//! The stream: a thread that writes every record to a file, and completes it when the process exits.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, Once, OnceLock, PoisonError};
use std::time::Duration;

use xray_buffers::{LogCounts, LogFile, StreamReader};

use super::outcome::summarise;
use super::own_thread::{self, EXIT_WAIT};
use crate::config::{StreamSettings, Summary};
use crate::control::{Claim, Owner};
use crate::error::Error;
use crate::os::{self, Pthread};
use crate::probe::PerProcess;
use crate::sync::lock;

/// Only a stalled disk or pipe takes this long over the start of a log.
const BEGINNING_WAIT: Duration = Duration::from_secs(1);

/// For [`complete_all`]. A stream that has been finished is the only holder of its status.
static STREAMS: PerProcess<Mutex<Vec<Arc<Status>>>> = PerProcess::new();

pub struct Stream {
    status: Arc<Status>,
    thread: Pthread<io::Result<LogCounts>>,
    claim: Claim,
}

/// What a stream's thread shares with whoever ends it.
#[derive(Default)]
struct Status {
    phase: Mutex<Phase>,
    changed: Condvar,
    path: PathBuf,
    /// For when nobody is left to join the thread.
    error: OnceLock<io::ErrorKind>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Starting,
    /// The file has the notes that begin a log.
    Running,
    Ending,
    Ended,
}

impl Stream {
    /// Returns once the file is a log, so that an `exec`, a `chroot` or a change of user cannot leave
    /// it empty. This does not patch.
    pub fn start(path: PathBuf, settings: &StreamSettings) -> Result<Self, Error> {
        static HOOK: Once = Once::new();
        let StreamSettings { max_size, filter } = settings;
        let max_size = max_size.unwrap_or(StreamReader::DEFAULT_MAX_SIZE);
        let allowed = StreamReader::LEAST_MAX_SIZE..=u64::MAX;
        Error::check_limit("a stream's `max_size`, in bytes,", max_size, allowed)?;
        let mut file = LogFile::open(&path).map_err(Error::log(&path))?;
        let descriptor = file.descriptor().map_err(Error::log(&path))?;
        let claim = Claim::matching(Owner::Program, filter, [])?;
        let reader = claim.add_reader(|it| StreamReader::join(it, max_size, filter.clone()))?;

        let mut streams = lock(STREAMS.get()?);
        let status = Arc::new(Status { path, ..Status::default() });
        let (shared, catalog) = (status.clone(), claim.catalog.clone());
        // It keeps the program's descriptors open if the program's last thread ends.
        let relay = own_thread::start_relay()?;
        let write_log = move || {
            let result = reader.run(&catalog, &mut file, |pause| {
                // Only the first pass, which writes those notes, comes with no pause.
                if !pause.is_zero() {
                    shared.advance_to(Phase::Running);
                }
                shared.reaches(Phase::Ending, pause)
            });
            if let Err(error) = &result {
                shared.error.get_or_init(|| error.kind());
            }
            // The library may be unloaded once the stream has ended.
            drop(relay);
            shared.advance_to(Phase::Ended);
            result
        };
        // SAFETY: the only descriptor that the closure owns or borrows is the log's.
        let thread = unsafe { own_thread::spawn_taking(c"xray-stream", descriptor, write_log) }?;
        streams.retain(|stream| Arc::strong_count(stream) > 1);
        streams.push(status.clone());
        HOOK.call_once(|| os::at_exit(complete_all));
        drop(streams);
        status.reaches(Phase::Running, BEGINNING_WAIT);
        Ok(Self { status, thread, claim })
    }

    pub fn patch(&self) -> Result<(), Error> {
        self.claim.patch()
    }

    pub fn finish(self) -> Result<Summary, Error> {
        let Self { status, thread, claim } = self.claim.generation.unless_forked(self)?;
        status.advance_to(Phase::Ending);
        let result = thread.join().unwrap_or_else(|| Err(io::Error::other("its thread panicked")));
        drop(claim);
        result.map(summarise).map_err(Error::log(&status.path))
    }
}

/// Completes the logs of the streams that the program never finished.
extern "C" fn complete_all() {
    let Some(streams) = STREAMS.existing() else { return };
    for stream in lock(streams).iter().filter(|it| Arc::strong_count(it) > 1) {
        stream.advance_to(Phase::Ending);
        let has_ended = stream.reaches(Phase::Ended, EXIT_WAIT);
        let error = if has_ended { stream.error.get() } else { Some(&io::ErrorKind::TimedOut) };
        error.inspect(|&&error| os::warn(Error::log(&stream.path)(error.into())));
    }
}

impl Status {
    fn advance_to(&self, next: Phase) {
        let mut phase = lock(&self.phase);
        if *phase < next {
            *phase = next;
            self.changed.notify_all();
        }
    }

    fn reaches(&self, awaited: Phase, within: Duration) -> bool {
        let result = self.changed.wait_timeout_while(lock(&self.phase), within, |it| *it < awaited);
        *result.unwrap_or_else(PoisonError::into_inner).0 >= awaited
    }
}
