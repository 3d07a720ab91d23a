//! The two ways for a program to record itself.

use std::path::{Path, PathBuf};

use crate::{Error, system};

/// Records until it is finished or dropped.
///
/// Starting one patches the sleds, and ending the last one unpatches them. Recorders share the
/// threads' buffers, with each other and with `xray record`, so a second one adds nothing to the
/// cost of a call.
#[derive(Debug)]
#[must_use = "recording stops when the recorder is dropped"]
pub struct Recorder(system::Recorder);

impl Recorder {
    /// A recorder that writes every call and event to the file at `path`, from a thread of its own.
    ///
    /// When the disk is too slow, traced threads wait for it. When it takes nothing for a second,
    /// they go on, and the log counts what it missed. The log is completed even if the program
    /// calls [`std::process::exit`].
    pub fn stream(path: impl AsRef<Path>) -> StreamBuilder {
        StreamBuilder { path: path.as_ref().into(), max_size: None }
    }

    /// A recorder that keeps the recent past in bounded memory, for [`Recorder::snapshot`].
    ///
    /// It starts no thread, and never makes a traced thread wait.
    ///
    /// ```
    /// # let log = std::env::temp_dir().join(format!("xray-doc-{}.xray", std::process::id()));
    /// let recorder = xray_rt::Recorder::flight().memory(16 << 20).start()?;
    /// // ... a request turns out to be slow ...
    /// recorder.snapshot(&log)?;
    /// # std::fs::remove_file(log)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flight() -> FlightBuilder {
        FlightBuilder { memory: None }
    }

    /// Writes what a flight recorder has kept to the file at `path`. Recording goes on.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, or if this is a stream.
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<Summary, Error> {
        self.0.snapshot(path.as_ref())
    }

    /// Stops recording, and completes a stream's log. Calls that are open now are marked as cut.
    ///
    /// Dropping the recorder does the same, but can only print an error.
    ///
    /// # Errors
    ///
    /// Fails if a write to the log failed, now or earlier. The log keeps what came before that.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.0.finish()
    }
}

/// The settings of a stream; see [`Recorder::stream`].
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start`"]
pub struct StreamBuilder {
    path: PathBuf,
    max_size: Option<u64>,
}

impl StreamBuilder {
    /// Stops the log before it passes this size: 4 GiB unless set. A call takes 16 bytes.
    ///
    /// The log stays valid, and counts what came later.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// Creates the log, readable by its owner only, and patches the sleds.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be created, or as [`crate::patch`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        system::Recorder::stream(self.path, self.max_size).map(Recorder)
    }
}

/// The settings of a flight recorder; see [`Recorder::flight`].
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start`"]
pub struct FlightBuilder {
    memory: Option<usize>,
}

impl FlightBuilder {
    /// Bounds the memory of all threads' buffers together: 64 MiB unless set, and from 512 KiB to
    /// 2 GiB. It is raised to 64 KiB for each live thread if that is more.
    ///
    /// Half of it holds the past, at 16 bytes a call, shared fairly between threads. The other
    /// half is used only while a snapshot is being written.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes) }
    }

    /// Patches the sleds.
    ///
    /// # Errors
    ///
    /// Fails if the memory is out of range, or as [`crate::patch`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        system::Recorder::flight(self.memory).map(Recorder)
    }
}

/// What went into a log, and what did not. The log says the same, with the causes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The size of the log.
    pub bytes: u64,
    /// The entries, exits and events in it.
    pub records: u64,
    /// Those that are missing: overwritten in a flight recorder, or dropped.
    pub lost: u64,
    /// A stream stopped at its [`StreamBuilder::max_size`].
    pub reached_max_size: bool,
}
