//! The flight recorder, as a [`Recorder`] and as the logging mode `xray-fdr`.

use std::path::PathBuf;

use xray_fmt::{Filter, Header, Record};

use super::logging::{Mode, Setting, Startup};
use super::recorder::{Running, filter_methods};
use crate::{Error, Recorder, Triggers, system};

/// LLVM's defaults, for when only one of the two is set.
const BUFFER_SIZE: usize = 16_384;
const BUFFER_MAX: usize = 100;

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
    memory: Option<usize>,
    triggers: Option<Triggers>,
    filter: Filter,
}

impl FlightBuilder {
    pub(super) fn new() -> Self {
        Self { memory: None, triggers: None, filter: Filter::default() }
    }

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
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    filter_methods!();

    /// Has the recorder take snapshots by itself, from a thread of its own.
    ///
    /// See [`Triggers`] for an example.
    pub fn triggers(self, triggers: Triggers) -> Self {
        Self { triggers: Some(triggers), ..self }
    }

    /// Patches the sleds.
    ///
    /// See [`FlightBuilder`] for an example.
    ///
    /// # Errors
    ///
    /// Fails if a setting is out of range, or as [`crate::patch_matching`] does.
    pub fn start(self) -> Result<Recorder, Error> {
        Recorder::start(Running::Flight(Box::new(FlightMode::new(self, false))))
    }
}

pub(super) struct FlightMode {
    pub settings: FlightBuilder,
    pub running: Option<system::Flight>,
    /// It goes by options, and ends with a log. A [`Recorder`] does neither.
    is_logging_mode: bool,
    path: Option<PathBuf>,
    /// From `finalize` to `flush`.
    log: Vec<u8>,
}

impl FlightMode {
    pub fn new(settings: FlightBuilder, is_logging_mode: bool) -> Self {
        Self { settings, running: None, is_logging_mode, path: None, log: Vec::new() }
    }

    fn read_options(&mut self, options: &str) -> Result<(), Error> {
        let (mut settings, mut path) = (FlightBuilder::new(), None);
        let (mut buffer_size, mut buffer_max, mut no_file) = (None, None, false);
        Setting::each_of("XRAY_FDR_OPTIONS", options, |setting| {
            match setting.name {
                "buffer_size" => buffer_size = Some(setting.parse("a number of bytes")?),
                "buffer_max" => buffer_max = Some(setting.parse("a number")?),
                "no_file_flush" => no_file = setting.flag()?,
                // LLVM's threads need time to hand in their buffers, and ours do not.
                "grace_period_ms" => _ = setting.parse::<u64>("a number")?,
                _ => {
                    let own = "buffer_size, buffer_max, no_file_flush";
                    setting.for_any_mode(&mut settings.filter, &mut path, own)?;
                }
            }
            Ok(())
        })?;
        if buffer_size.or(buffer_max).is_some() {
            let history =
                buffer_size.unwrap_or(BUFFER_SIZE).saturating_mul(buffer_max.unwrap_or(BUFFER_MAX));
            settings.memory = Some(history.saturating_mul(2).max(system::LEAST_MEMORY));
        }
        self.settings = settings;
        // The program may change its working directory before the log is written.
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        self.path = (!no_file).then(|| absolute(path.unwrap_or_else(Startup::new_log_path)));
        Ok(())
    }
}

impl Mode for FlightMode {
    fn init(&mut self, options: &str) -> Result<(), Error> {
        if self.is_logging_mode {
            self.read_options(options)?;
        }
        let FlightBuilder { memory, triggers, filter } = &self.settings;
        self.running = Some(system::Flight::start(*memory, triggers.as_ref(), filter)?);
        Ok(())
    }

    fn finalize(&mut self) -> Result<(), Error> {
        let Some(flight) = self.running.take() else { return Ok(()) };
        self.log.clear();
        let kept = self.is_logging_mode.then(|| flight.snapshot_to(&mut self.log));
        flight.finish()?;
        kept.transpose().map(drop)
    }

    fn flush(&mut self) -> Result<(), Error> {
        if let Some(path) = &self.path {
            system::save(path, &self.log)?;
        }
        self.log = Vec::new();
        Ok(())
    }

    fn visit_buffers(&self, visit: &mut dyn FnMut(&[u8])) {
        let (mut rest, mut size) = (&self.log[..], Header::SIZE);
        while let Some(piece) = rest.split_off(..size) {
            visit(piece);
            let Ok(Record::BufferExtents { bytes }) = Record::decode(rest) else { break };
            size = Record::METADATA_SIZE + bytes as usize;
        }
    }
}
