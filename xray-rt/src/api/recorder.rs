//! A program's handle on its own recording.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::config::Summary;
use crate::error::Error;
use crate::recorders::{Flight, Stream};
use crate::{lifecycle, os};

/// Records until it is finished or dropped.
///
/// Starting one patches the sleds, and ending the last one unpatches them. Recorders share the
/// threads' buffers, with each other and with `xray record`, so a second one adds nothing to the
/// cost of a call. The buffers hold what any of them asks for.
///
/// ```
/// use xray_rt::{Recorder, xray};
///
/// #[xray]
/// fn work() {}
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// work();
/// std::thread::spawn(work).join().unwrap();
/// let summary = recorder.finish()?;
/// assert_eq!(summary.records, 4); // an entry and an exit on each thread
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "recording stops when the recorder is dropped: keep it with `let _recorder = ...`"]
pub struct Recorder(Option<Running>);

pub(super) enum Running {
    Stream(Box<Stream>),
    Flight(Box<Flight>),
}

impl Recorder {
    /// Writes what a flight recorder has kept to the file at `path`. Recording goes on.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, or if this is a stream.
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<Summary, Error> {
        self.as_flight()?.snapshot(path.as_ref())
    }

    /// Writes what a flight recorder has kept to `writer`, in large pieces. However slow that is,
    /// the snapshot is of this moment, and recording goes on.
    ///
    /// ```
    /// # use xray_rt::{Recorder, xray};
    /// #[xray]
    /// fn work() {}
    ///
    /// let recorder = Recorder::flight().start()?;
    /// work();
    /// let mut response = Vec::new();
    /// let summary = recorder.snapshot_to(&mut response)?;
    /// assert_eq!((summary.records, summary.bytes), (2, response.len() as u64));
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the writer does, or if this is a stream.
    pub fn snapshot_to(&self, mut writer: impl Write) -> Result<Summary, Error> {
        self.as_flight()?.snapshot_to(&mut writer)
    }

    /// Takes a snapshot as the recorder's [`crate::Triggers`] do, within their limits, and notes
    /// `reason` in it. Returns its path, or `None` if the last was too recent.
    ///
    /// ```
    /// # use xray_rt::{Recorder, Triggers};
    /// # let directory = tempfile::tempdir()?;
    /// let recorder = Recorder::flight().triggers(Triggers::new(&directory)).start()?;
    /// let path = recorder.trigger("the queue is full")?.expect("the first is never too recent");
    /// assert!(path.starts_with(&directory) && path.is_file());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if there are no triggers, if their directory is full, or if it cannot be written.
    pub fn trigger(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.as_flight()?.trigger(reason)
    }

    /// Stops recording, and completes a stream's log. Calls that are open now are marked as cut.
    ///
    /// A flight recorder first waits for the snapshots that its triggers have asked for. It has no
    /// log of its own, so its summary is all zeroes.
    ///
    /// Dropping the recorder does the same, but can only print an error.
    ///
    /// # Errors
    ///
    /// Fails if a write to the log failed, now or earlier. The log keeps what came before that.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.end()
    }

    pub(super) fn start(running: Running) -> Result<Self, Error> {
        lifecycle::keep_linked();
        let patched = match &running {
            Running::Stream(stream) => stream.patch(),
            Running::Flight(flight) => flight.patch(),
        };
        let recorder = Self(Some(running));
        patched.map(|()| recorder)
    }

    fn end(&mut self) -> Result<Summary, Error> {
        match self.0.take() {
            Some(Running::Stream(stream)) => stream.finish(),
            Some(Running::Flight(flight)) => flight.finish().map(|()| Summary::default()),
            None => Ok(Summary::default()),
        }
    }

    fn as_flight(&self) -> Result<&Flight, Error> {
        match &self.0 {
            Some(Running::Flight(flight)) => Ok(flight),
            _ => Err(Error::NotFlight),
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        match self.end() {
            Ok(_) | Err(Error::Forked) => {}
            Err(error) => os::warn(error),
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.as_flight().is_ok() { "Recorder(Flight)" } else { "Recorder(Stream)" })
    }
}
