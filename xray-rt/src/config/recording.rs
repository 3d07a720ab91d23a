//! What a recorder is told, and what it reports.

use xray_fmt::Filter;

use super::triggers::Triggers;

/// The settings of a stream. `None` stands for the default.
#[derive(Clone, Debug, Default)]
pub struct StreamSettings {
    pub max_size: Option<u64>,
    pub filter: Filter,
}

/// The settings of a flight recorder. `None` stands for the default.
#[derive(Clone, Debug, Default)]
pub struct FlightSettings {
    pub memory: Option<usize>,
    pub triggers: Option<Triggers>,
    pub filter: Filter,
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
    /// A stream stopped at its [`crate::StreamBuilder::max_size`].
    pub reached_max_size: bool,
}

/// Where the installed mode is in its lifecycle, with the values of LLVM XRay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Before [`init`](crate::logging::init), and after [`flush`](crate::logging::flush).
    Uninitialized = 0,
    /// Inside [`init`](crate::logging::init).
    Initializing = 1,
    /// Logging.
    Initialized = 2,
    /// Inside [`finalize`](crate::logging::finalize).
    Finalizing = 3,
    /// Waiting for [`flush`](crate::logging::flush).
    Finalized = 4,
}
