//! The settings of a [`Recorder`] that is about to start.

use std::path::{Path, PathBuf};

use super::recorder::{Recorder, Running};
use crate::config::{FlightSettings, StreamSettings, Triggers};
use crate::error::Error;
use crate::recorders::{Flight, Stream};

impl Recorder {
    /// A recorder that writes every call and event to the file at `path`, from a thread of its own.
    ///
    /// When the disk is too slow, traced threads wait for it. When it takes nothing for a second,
    /// they go on, and the log counts what it missed. The log is completed even if the program
    /// calls [`std::process::exit`].
    pub fn stream(path: impl AsRef<Path>) -> StreamBuilder {
        StreamBuilder { path: path.as_ref().into(), settings: StreamSettings::default() }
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
        FlightBuilder { settings: FlightSettings::default() }
    }
}

/// The methods that both builders have.
macro_rules! filter_methods {
    () => {
        /// Patches only the functions that match `patterns`; see [`crate::patch_matching`].
        pub fn functions(mut self, patterns: &str) -> Self {
            self.settings.filter.functions = patterns.into();
            self
        }

        /// Drops each call that is shorter than `threshold` as it ends, and counts it. Every call
        /// is kept unless this is set.
        ///
        /// A short call stays if an event or a call that stays is inside it. An async call is judged
        /// by its whole time: its polls are dropped until it has passed the threshold.
        pub fn threshold(mut self, threshold: std::time::Duration) -> Self {
            self.settings.filter.threshold = threshold;
            self
        }

        /// Sets what tracing may cost before functions are unpatched. Unless this is set, the
        /// sleds of `cargo xray` may take 3% of the program's time, and `#[xray]` functions stay.
        pub fn budget(mut self, budget: xray_fmt::Budget) -> Self {
            self.settings.filter.budget = budget;
            self
        }
    };
}

/// The settings of a stream; see [`Recorder::stream`].
///
/// ```
/// use std::time::Duration;
/// use xray_rt::{Recorder, xray};
///
/// #[xray]
/// mod jobs {
///     pub fn import() {}
///     pub fn heartbeat() {}
/// }
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let recorder = Recorder::stream(&log)
///     .functions("jobs::*, !heartbeat")
///     .threshold(Duration::from_secs(60))
///     .start()?;
/// jobs::import(); // too short to keep, but counted
/// jobs::heartbeat(); // not traced
/// let summary = recorder.finish()?;
/// assert_eq!((summary.records, summary.short_calls), (0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start`"]
pub struct StreamBuilder {
    path: PathBuf,
    settings: StreamSettings,
}

impl StreamBuilder {
    /// Stops the log before it passes this size: 4 GiB unless set. A call takes 16 bytes.
    ///
    /// The log stays valid, and counts what came later.
    ///
    /// ```
    /// # use xray_rt::{Recorder, xray};
    /// #[xray]
    /// fn work() {}
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let log = directory.path().join("run.xray");
    /// let recorder = Recorder::stream(&log).max_size(1 << 20).start()?;
    /// (0..100_000).for_each(|_| work());
    /// let summary = recorder.finish()?;
    /// assert!(summary.reached_max_size && summary.bytes <= 1 << 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.settings.max_size = Some(bytes);
        self
    }

    filter_methods!();

    /// Creates the log, readable by its owner only, and patches the sleds.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be created, or as [`crate::patch_matching`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        Recorder::start(Running::Stream(Stream::start(self.path, &self.settings)?.into()))
    }
}

/// The settings of a flight recorder; see [`Recorder::flight`].
///
/// ```
/// use std::time::Duration;
/// use xray_rt::{Recorder, xray};
///
/// #[xray]
/// mod jobs {
///     pub fn import() {}
///     pub fn heartbeat() {}
/// }
///
/// let recorder = Recorder::flight()
///     .functions("jobs::*, !heartbeat")
///     .threshold(Duration::from_secs(60))
///     .start()?;
/// jobs::import(); // too short to keep, but counted
/// jobs::heartbeat(); // not traced
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// let summary = recorder.snapshot(&log)?;
/// assert_eq!((summary.records, summary.short_calls), (0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start`"]
pub struct FlightBuilder {
    settings: FlightSettings,
}

impl FlightBuilder {
    /// Bounds the memory of all threads' buffers together: 64 MiB unless set, and from 512 KiB to
    /// 2 GiB. It is raised to 128 KiB for each live thread if that is more.
    ///
    /// Half of it holds the past, at 16 bytes a call, shared fairly between threads. The other
    /// half is used only while a snapshot is being written.
    ///
    /// ```
    /// # use xray_rt::{Recorder, xray};
    /// #[xray]
    /// fn work() {}
    ///
    /// let recorder = Recorder::flight().memory(1 << 20).start()?;
    /// (0..100_000).for_each(|_| work());
    /// let summary = recorder.snapshot_to(std::io::sink())?;
    /// assert!(summary.bytes < 1 << 20);
    /// assert!(summary.lost > 0); // The oldest calls are overwritten.
    /// # Ok::<(), xray_rt::Error>(())
    /// ```
    pub fn memory(mut self, bytes: usize) -> Self {
        self.settings.memory = Some(bytes);
        self
    }

    filter_methods!();

    /// Has the recorder take snapshots by itself, from a thread of its own.
    pub fn triggers(mut self, triggers: Triggers) -> Self {
        self.settings.triggers = Some(triggers);
        self
    }

    /// Patches the sleds.
    ///
    /// # Errors
    ///
    /// Fails if a setting is out of range, or as [`crate::patch_matching`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        Recorder::start(Running::Flight(Flight::start(&self.settings)?.into()))
    }
}
