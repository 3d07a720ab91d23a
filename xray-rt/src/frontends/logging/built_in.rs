//! The modes that are always registered: `xray-fdr` is a flight recorder, and `xray-basic` a stream.

use std::path::PathBuf;

use xray_fmt::{Filter, Header, Record, parse_duration};

use super::mode::Mode;
use super::options::Setting;
use super::startup::{Startup, log_path};
use crate::config::{FlightSettings, StreamSettings};
use crate::error::Error;
use crate::recorders::{Destination, Flight, Stream};

/// LLVM's defaults, for when only one of the two is set.
const BUFFER_SIZE: usize = 16_384;
const BUFFER_MAX: usize = 100;

pub const FLIGHT_MODE: &str = "xray-fdr";
pub const STREAM_MODE: &str = "xray-basic";

/// The mode of this name. `is_for_environment` says who will start it first.
pub fn new(name: &str, is_for_environment: bool) -> Option<Box<dyn Mode>> {
    match name {
        FLIGHT_MODE => Some(Box::new(FlightMode { is_for_environment, ..FlightMode::default() })),
        STREAM_MODE => Some(Box::new(StreamMode { is_for_environment, running: None })),
        _ => None,
    }
}

/// Where the options say that the log goes.
#[derive(Default)]
struct Paths {
    named: Option<PathBuf>,
    /// A new name with the mode's own `xray_logfile_base`.
    unique: Option<PathBuf>,
}

impl Paths {
    fn resolve(self) -> (Option<PathBuf>, PathBuf) {
        (self.named, self.unique.unwrap_or_else(Startup::new_log_path))
    }
}

#[derive(Default)]
struct FlightMode {
    is_for_environment: bool,
    running: Option<Flight>,
    destination: Option<Destination>,
    has_records: bool,
    /// Holds the log from `finalize` to `flush`.
    log: Vec<u8>,
}

impl Mode for FlightMode {
    fn init(&mut self, options: &str) -> Result<(), Error> {
        let (mut settings, mut paths) = (FlightSettings::default(), Paths::default());
        let (mut buffer_size, mut buffer_max, mut no_file) = (None, None, false);
        Setting::each_of("XRAY_FDR_OPTIONS", options, |setting| {
            match setting.name {
                "buffer_size" => buffer_size = Some(setting.size()? as usize),
                "buffer_max" => buffer_max = Some(setting.parse("a number")?),
                "no_file_flush" => no_file = setting.flag()?,
                // LLVM's threads need time to hand in their buffers, and ours do not.
                "grace_period_ms" => _ = setting.parse::<u64>("a number")?,
                _ => {
                    let own = "buffer_size, buffer_max, no_file_flush";
                    set_common(setting, &mut settings.filter, &mut paths, own)?;
                }
            }
            Ok(())
        })?;
        if buffer_size.or(buffer_max).is_some() {
            let history =
                buffer_size.unwrap_or(BUFFER_SIZE).saturating_mul(buffer_max.unwrap_or(BUFFER_MAX));
            settings.memory = Some(history.saturating_mul(2).max(Flight::LEAST_MEMORY));
        }
        let is_for_environment = std::mem::take(&mut self.is_for_environment);
        self.running = Some(Flight::start(&settings)?);
        let (named, unique) = paths.resolve();
        self.destination = (!no_file).then(|| match is_for_environment {
            true => Destination::for_flight(named, unique),
            false => Destination::exactly(named.unwrap_or(unique)),
        });
        Ok(())
    }

    fn finalize(&mut self) -> Result<(), Error> {
        let Some(flight) = self.running.take() else { return Ok(()) };
        self.log.clear();
        let kept = flight.snapshot_to(&mut self.log);
        self.has_records = kept.as_ref().is_ok_and(|it| it.records + it.short_calls > 0);
        flight.finish().and(kept.map(drop))
    }

    fn flush(&mut self) -> Result<(), Error> {
        if let Some(destination) = &self.destination {
            destination.save(&self.log, self.has_records)?;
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

struct StreamMode {
    is_for_environment: bool,
    running: Option<Stream>,
}

impl Mode for StreamMode {
    fn init(&mut self, options: &str) -> Result<(), Error> {
        let (mut settings, mut paths) = (StreamSettings::default(), Paths::default());
        Setting::each_of("XRAY_BASIC_OPTIONS", options, |setting| {
            match setting.name {
                "max_size" => settings.max_size = Some(setting.size()?),
                // LLVM's limits, which a stream does not have.
                "max_stack_depth" | "thread_buffer_size" => _ = setting.parse::<u64>("a number")?,
                _ => set_common(setting, &mut settings.filter, &mut paths, "max_size")?,
            }
            Ok(())
        })?;
        let (named, unique) = paths.resolve();
        let path = match std::mem::take(&mut self.is_for_environment) {
            true => Destination::for_stream(named, unique),
            false => named.unwrap_or(unique),
        };
        self.running = Some(Stream::start(path, &settings)?);
        Ok(())
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.running.take().map(Stream::finish).transpose().map(drop)
    }
}

/// Applies an option that both modes have. The error for any other lists the mode's `own` too.
fn set_common(
    setting: Setting<'_>,
    filter: &mut Filter,
    paths: &mut Paths,
    own: &str,
) -> Result<(), Error> {
    const COMMON: &str =
        "func_duration_threshold_us, threshold, functions, budget, xray_logfile_base, path";
    let threshold = |unit, expected| {
        parse_duration(&format!("{}{unit}", setting.value)).map_err(|_| setting.wrong(expected))
    };
    match setting.name {
        "func_duration_threshold_us" => filter.threshold = threshold("us", "a number")?,
        "threshold" => filter.threshold = threshold("", "a time such as 50us")?,
        "budget" => filter.budget = setting.parse("off, or a share such as 3% or 3%,annotated")?,
        "functions" => filter.functions = setting.value.into(),
        "xray_logfile_base" => {
            *paths = Paths { named: None, unique: Some(log_path(setting.value)) }
        }
        "path" => paths.named = Some(setting.value.into()),
        _ => return Err(setting.unknown(&format!("{own}, {COMMON}"))),
    }
    Ok(())
}
