//! The stream, as a [`Recorder`] and as the logging mode `xray-basic`.

use std::path::PathBuf;

use xray_fmt::Filter;

use super::logging::{Mode, Setting, Startup};
use super::recorder::{Running, filter_methods};
use crate::{Error, Recorder, Summary, system};

/// The settings of a stream; see [`Recorder::stream`].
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
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    filter_methods!();

    /// Creates the log, readable by its owner only, and patches the sleds.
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
