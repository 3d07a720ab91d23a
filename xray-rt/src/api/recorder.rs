//! A program's handle on its own recording.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::flight::FlightMode;
use super::logging::Mode;
use super::stream::StreamMode;
use crate::{Error, FlightBuilder, StreamBuilder, system};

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
pub struct Recorder(Running);

pub(super) enum Running {
    Stream(Box<StreamMode>),
    Flight(Box<FlightMode>),
}

/// The methods of a builder that has a [`xray_fmt::Filter`].
macro_rules! filter_methods {
    () => {
        /// Patches only the functions that match `patterns`; see [`crate::patch_matching`].
        ///
        /// See [the builder](Self) for an example.
        pub fn functions(mut self, patterns: &str) -> Self {
            self.filter.functions = patterns.into();
            self
        }

        /// Drops each call that is shorter than `threshold` as it ends, and counts it. Every call
        /// is kept unless this is set.
        ///
        /// A short call stays if an event or a call that stays is inside it. So do all the polls of
        /// an async call that has more than one, since it may yet turn out slow.
        ///
        /// See [the builder](Self) for an example.
        pub fn threshold(mut self, threshold: std::time::Duration) -> Self {
            self.filter.threshold = threshold;
            self
        }
    };
}
pub(super) use filter_methods;

impl Recorder {
    /// A recorder that writes every call and event to the file at `path`, from a thread of its own.
    ///
    /// When the disk is too slow, traced threads wait for it. When it takes nothing for a second,
    /// they go on, and the log counts what it missed. The log is completed even if the program
    /// calls [`std::process::exit`].
    ///
    /// See [`Recorder`] for an example.
    pub fn stream(path: impl AsRef<Path>) -> StreamBuilder {
        StreamBuilder::new(Some(path.as_ref().into()))
    }

    /// A recorder that keeps the recent past in bounded memory, for [`Recorder::snapshot`] and
    /// [`crate::Triggers`]. It never makes a traced thread wait.
    ///
    /// ```
    /// # use xray_rt::{Recorder, xray};
    /// #[xray]
    /// fn work() {}
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let log = directory.path().join("run.xray");
    /// let recorder = Recorder::flight().start()?;
    /// work();
    /// assert_eq!(recorder.snapshot(&log)?.records, 2);
    /// work();
    /// assert_eq!(recorder.snapshot(&log)?.records, 4); // A snapshot leaves the past in place.
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flight() -> FlightBuilder {
        FlightBuilder::new()
    }

    /// Writes what a flight recorder has kept to the file at `path`. Recording goes on.
    ///
    /// See [`Recorder::flight`] for an example.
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
    /// See [`Recorder`] for an example.
    ///
    /// # Errors
    ///
    /// Fails if a write to the log failed, now or earlier. The log keeps what came before that.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.end()?;
        Ok(match &self.0 {
            Running::Stream(stream) => stream.summary,
            Running::Flight(_) => Summary::default(),
        })
    }

    pub(super) fn start(running: Running) -> Result<Self, Error> {
        let mut recorder = Self(running);
        recorder.mode().init("")?;
        match &recorder.0 {
            Running::Stream(stream) => stream.running.iter().try_for_each(system::Stream::patch)?,
            Running::Flight(_) => recorder.as_flight()?.patch()?,
        }
        Ok(recorder)
    }

    fn end(&mut self) -> Result<(), Error> {
        self.mode().finalize()?;
        self.mode().flush()
    }

    fn mode(&mut self) -> &mut dyn Mode {
        match &mut self.0 {
            Running::Stream(stream) => &mut **stream,
            Running::Flight(flight) => &mut **flight,
        }
    }

    fn as_flight(&self) -> Result<&system::Flight, Error> {
        match &self.0 {
            Running::Flight(flight) => flight.running.as_ref(),
            Running::Stream(_) => None,
        }
        .ok_or(Error::NotFlight)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        match self.end() {
            Ok(()) | Err(Error::Forked) => {}
            Err(error) => system::warn(error),
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Running::Stream(stream) => f.debug_tuple("Recorder").field(&stream.settings).finish(),
            Running::Flight(flight) => f.debug_tuple("Recorder").field(&flight.settings).finish(),
        }
    }
}

/// What went into a log, and what did not. The log says the same, with the causes.
///
/// ```
/// # use xray_rt::{Recorder, xray};
/// #[xray]
/// fn work() {}
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log).start()?;
/// (0..100).for_each(|_| work());
/// let summary = recorder.finish()?;
/// assert_eq!((summary.records, summary.lost, summary.short_calls), (200, 0, 0));
/// assert_eq!(summary.bytes, log.metadata()?.len());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The size of the log.
    pub bytes: u64,
    /// The entries, exits and events in it.
    pub records: u64,
    /// Those that are missing: overwritten in a flight recorder, or dropped.
    pub lost: u64,
    /// The calls that were left out for being under the threshold.
    pub short_calls: u64,
    /// A stream stopped at its [`StreamBuilder::max_size`].
    pub reached_max_size: bool,
}
