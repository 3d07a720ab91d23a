//! The stream, as a [`Recorder`] and as the logging mode `xray-basic`.

use std::path::PathBuf;

use xray_fmt::Filter;

use super::logging::{Mode, Setting, Startup};
use super::recorder::{Running, filter_methods};
use crate::{Error, Recorder, Summary, system};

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
    /// `None` for the logging mode, which goes by its options.
    path: Option<PathBuf>,
    max_size: Option<u64>,
    filter: Filter,
}

impl StreamBuilder {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self { path, max_size: None, filter: Filter::default() }
    }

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
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    filter_methods!();

    /// Creates the log, readable by its owner only, and patches the sleds.
    ///
    /// See [`StreamBuilder`] for an example.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be created, or as [`crate::patch_matching`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        Recorder::start(Running::Stream(Box::new(StreamMode::new(self))))
    }

    fn set(&mut self, setting: Setting<'_>) -> Result<(), Error> {
        match setting.name {
            "max_size" => self.max_size = Some(setting.parse("a number of bytes")?),
            // LLVM's limits, which a stream does not have.
            "max_stack_depth" | "thread_buffer_size" => _ = setting.parse::<u64>("a number")?,
            _ => setting.for_any_mode(&mut self.filter, &mut self.path, "max_size")?,
        }
        Ok(())
    }
}

pub(super) struct StreamMode {
    pub settings: StreamBuilder,
    pub running: Option<system::Stream>,
    pub summary: Summary,
}

impl StreamMode {
    pub fn new(settings: StreamBuilder) -> Self {
        Self { settings, running: None, summary: Summary::default() }
    }
}

impl Mode for StreamMode {
    fn init(&mut self, options: &str) -> Result<(), Error> {
        let mut settings = self.settings.clone();
        if settings.path.is_none() {
            Setting::each_of("XRAY_BASIC_OPTIONS", options, |setting| settings.set(setting))?;
        }
        let StreamBuilder { path, max_size, filter } = settings;
        let path = path.unwrap_or_else(Startup::new_log_path);
        self.running = Some(system::Stream::start(path, max_size, &filter)?);
        Ok(())
    }

    fn finalize(&mut self) -> Result<(), Error> {
        if let Some(stream) = self.running.take() {
            self.summary = stream.finish()?;
        }
        Ok(())
    }
}
