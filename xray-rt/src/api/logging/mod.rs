//! Logging modes with LLVM XRay's lifecycle: select, [`init`], [`crate::patch`], run,
//! [`finalize`], [`flush`], and then perhaps [`init`] again.
//!
//! `xray-fdr` (the flight recorder) and `xray-basic` (the stream) are always registered. A
//! [`crate::Recorder`] is the shorter way to use them; this is for modes of your own, and for
//! programs that are laid out for LLVM XRay.
//!
//! ```
//! use xray_rt::logging;
//!
//! # let directory = tempfile::tempdir()?;
//! # let log = directory.path().join("run.xray");
//! logging::select("xray-fdr")?;
//! logging::init(&format!("func_duration_threshold_us=5 path='{}'", log.display()))?;
//! xray_rt::patch()?;
//! // ... run ...
//! logging::finalize()?;
//! assert!(!log.exists());
//! logging::flush()?;
//! assert!(log.exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod options;
mod startup;

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

pub(crate) use self::options::Setting;
pub(crate) use self::startup::Startup;
use super::flight::FlightMode;
use super::lock;
use super::stream::StreamMode;
use crate::{Error, FlightBuilder, Handlers, StreamBuilder, system};

/// A way of logging.
///
/// Its methods are called one at a time, and in the order `init`, `handlers`, `finalize`, any
/// `visit_buffers`, `flush`, and then perhaps from the start again. They may use all of this crate
/// except the functions of this module, but for [`state`].
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use xray_rt::logging::{self, Mode};
/// use xray_rt::{Error, Handlers, xray};
///
/// static SLEDS: AtomicU64 = AtomicU64::new(0);
///
/// /// Counts entries and exits.
/// #[derive(Default)]
/// struct Counter {
///     report: String,
/// }
///
/// impl Mode for Counter {
///     fn init(&mut self, _options: &str) -> Result<(), Error> {
///         SLEDS.store(0, Relaxed);
///         Ok(())
///     }
///
///     fn handlers(&self) -> Handlers {
///         Handlers { call: Some(|_, _| _ = SLEDS.fetch_add(1, Relaxed)), ..Handlers::default() }
///     }
///
///     fn finalize(&mut self) -> Result<(), Error> {
///         self.report = format!("{} calls", SLEDS.load(Relaxed) / 2);
///         Ok(())
///     }
///
///     fn visit_buffers(&self, visit: &mut dyn FnMut(&[u8])) {
///         visit(self.report.as_bytes());
///     }
///
///     fn flush(&mut self) -> Result<(), Error> {
///         println!("{}", std::mem::take(&mut self.report));
///         Ok(())
///     }
/// }
///
/// #[xray]
/// fn work() {}
///
/// logging::install(Counter::default())?;
/// logging::init("")?;
/// xray_rt::patch()?;
/// (0..3).for_each(|_| work());
/// logging::finalize()?;
/// let mut report = Vec::new();
/// logging::visit_buffers(|buffer| report.extend_from_slice(buffer))?;
/// assert_eq!(report, b"3 calls");
/// logging::flush()?;
/// # Ok::<(), Error>(())
/// ```
pub trait Mode: Send {
    /// Gets ready for its handlers to be called. If this fails, nothing else is called.
    ///
    /// # Errors
    ///
    /// Any error of its own goes in [`Error::Mode`].
    fn init(&mut self, options: &str) -> Result<(), Error>;

    /// The handlers to set until it is finalized; see [`crate::set_handler`] for what they may do.
    fn handlers(&self) -> Handlers {
        Handlers::default()
    }

    /// Stops logging. Its handlers have been removed, but other threads may still be inside them,
    /// so what they use must stay valid.
    ///
    /// # Errors
    ///
    /// It counts as finalized even so.
    fn finalize(&mut self) -> Result<(), Error>;

    /// Passes on each buffer that it holds in memory.
    fn visit_buffers(&self, visit: &mut dyn FnMut(&[u8])) {
        let _ = visit;
    }

    /// Writes out what it holds, and lets go of it.
    ///
    /// # Errors
    ///
    /// It stays finalized, so this can be tried again.
    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Where the installed mode is in its lifecycle, with the values of LLVM XRay.
///
/// See [`state`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Before [`init`], and after [`flush`].
    Uninitialized = 0,
    /// Inside [`init`].
    Initializing = 1,
    /// Logging.
    Initialized = 2,
    /// Inside [`finalize`].
    Finalizing = 3,
    /// Waiting for [`flush`].
    Finalized = 4,
}

struct Modes {
    /// The one without a name is the last, if any, and is there only while it is installed.
    all: Vec<(Option<String>, Box<dyn Mode>)>,
    installed: Option<usize>,
    /// Those of the installed mode that are set.
    handlers: Handlers,
}

const FLIGHT_MODE: &str = "xray-fdr";
pub(crate) const STREAM_MODE: &str = "xray-basic";

static STATE: AtomicU8 = AtomicU8::new(State::Uninitialized as u8);
static MODES: LazyLock<Mutex<Modes>> = LazyLock::new(|| {
    let flight: Box<dyn Mode> = Box::new(FlightMode::new(FlightBuilder::new(), true));
    let stream = Box::new(StreamMode::new(StreamBuilder::new(None)));
    let all = vec![(Some(FLIGHT_MODE.into()), flight), (Some(STREAM_MODE.into()), stream)];
    Mutex::new(Modes { all, installed: None, handlers: Handlers::default() })
});

/// Makes `mode` known as `name`, for [`select`].
///
/// ```
/// # use xray_rt::Error;
/// # use xray_rt::logging::{self, Mode};
/// struct Quiet;
///
/// impl Mode for Quiet {
///     fn init(&mut self, _options: &str) -> Result<(), Error> { Ok(()) }
///     fn finalize(&mut self) -> Result<(), Error> { Ok(()) }
/// }
///
/// logging::register("quiet", Quiet)?;
/// logging::select("quiet")?;
/// assert_eq!(logging::current().as_deref(), Some("quiet"));
/// assert!(matches!(logging::register("quiet", Quiet), Err(Error::DuplicateMode(_))));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Fails if the name is taken.
pub fn register(name: &str, mode: impl Mode + 'static) -> Result<(), Error> {
    let mut modes = lock(&MODES);
    if modes.names().any(|it| it == name) {
        return Err(Error::DuplicateMode(name.into()));
    }
    modes.all.insert(0, (Some(name.into()), Box::new(mode)));
    modes.installed = modes.installed.map(|index| index + 1);
    Ok(())
}

/// Installs the mode that is registered as `name`.
///
/// ```
/// # use xray_rt::logging;
/// logging::select("xray-basic")?;
/// assert_eq!(logging::current().as_deref(), Some("xray-basic"));
/// logging::remove()?;
/// assert_eq!(logging::current(), None);
/// # Ok::<(), xray_rt::Error>(())
/// ```
///
/// # Errors
///
/// Fails if there is none, or if the installed mode has not been flushed.
pub fn select(name: &str) -> Result<(), Error> {
    let mut modes = lock(&MODES);
    let index = modes.names().position(|it| it == name).ok_or_else(|| Error::UnknownMode {
        name: name.into(),
        known: Vec::from_iter(modes.names()).join(", "),
    })?;
    modes.uninstall("select a mode")?;
    modes.installed = Some(index);
    Ok(())
}

/// Installs `mode` without a name.
///
/// See [`Mode`] for an example.
///
/// # Errors
///
/// Fails if the installed mode has not been flushed.
pub fn install(mode: impl Mode + 'static) -> Result<(), Error> {
    let mut modes = lock(&MODES);
    modes.uninstall("install a mode")?;
    modes.installed = Some(modes.all.len());
    modes.all.push((None, Box::new(mode)));
    Ok(())
}

/// Removes the installed mode and its handlers, after taking it through the rest of its lifecycle.
///
/// See [`select`] for an example.
///
/// # Errors
///
/// Fails if finalizing or flushing does. The mode is removed even so.
pub fn remove() -> Result<(), Error> {
    let mut modes = lock(&MODES);
    let finalized = if state() == State::Initialized { modes.finalize() } else { Ok(()) };
    let flushed = if state() == State::Finalized { modes.flush() } else { Ok(()) };
    set_state(State::Uninitialized);
    modes.uninstall("remove the mode").and(finalized).and(flushed)
}

/// The name of the installed mode, if there is one and it has a name.
///
/// See [`select`] for an example.
pub fn current() -> Option<String> {
    let modes = lock(&MODES);
    modes.all[modes.installed?].0.clone()
}

/// Where the installed mode is in its lifecycle.
///
/// ```
/// use xray_rt::logging::{self, State};
///
/// logging::select("xray-fdr")?;
/// logging::init("no_file_flush=true")?;
/// assert_eq!(logging::state(), State::Initialized);
/// logging::finalize()?;
/// assert_eq!(logging::state(), State::Finalized);
/// logging::flush()?;
/// assert_eq!(logging::state(), State::Uninitialized);
/// # Ok::<(), xray_rt::Error>(())
/// ```
pub fn state() -> State {
    use State::*;
    [Uninitialized, Initializing, Initialized, Finalizing, Finalized]
        [usize::from(STATE.load(Relaxed))]
}

/// Starts the installed mode, and sets its handlers. It does not patch.
///
/// The built-in modes take `options` after those of `XRAY_FDR_OPTIONS` or `XRAY_BASIC_OPTIONS`.
///
/// ```
/// # use xray_rt::{logging, xray};
/// #[xray]
/// fn work() {}
///
/// # let directory = tempfile::tempdir()?;
/// # let log = directory.path().join("run.xray");
/// logging::select("xray-fdr")?;
/// logging::init(&format!("buffer_size=65536 buffer_max=16 path='{}'", log.display()))?;
/// xray_rt::patch()?;
/// work();
/// logging::finalize()?;
///
/// let mut buffers = Vec::new();
/// logging::visit_buffers(|buffer| buffers.extend_from_slice(buffer))?;
/// logging::flush()?;
/// assert_eq!(std::fs::read(&log)?, buffers);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Fails if no mode is installed, if it has not been flushed since it last ran, or if it refuses.
pub fn init(options: &str) -> Result<(), Error> {
    let mut modes = lock(&MODES);
    let mode = modes.mode_in(State::Uninitialized, "init")?;
    set_state(State::Initializing);
    let started = mode.init(options).map(|()| mode.handlers());
    set_state(if started.is_ok() { State::Initialized } else { State::Uninitialized });
    let new = started?;
    modes.handlers = new;
    system::change_handlers(|set| {
        set.call = new.call.or(set.call);
        set.arguments = new.arguments.or(set.arguments);
        set.custom_event = new.custom_event.or(set.custom_event);
        set.typed_event = new.typed_event.or(set.typed_event);
    })
}

/// Removes the installed mode's handlers, and stops it.
///
/// See [`init`] for an example.
///
/// # Errors
///
/// Fails if it is not initialized, or if it reports an error.
pub fn finalize() -> Result<(), Error> {
    lock(&MODES).finalize()
}

/// Passes on each buffer that the finalized mode holds in memory. Those of `xray-fdr`, the header
/// first, make up a log.
///
/// See [`init`] for an example.
///
/// # Errors
///
/// Fails if it is not finalized.
pub fn visit_buffers(mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
    lock(&MODES).mode_in(State::Finalized, "visit the buffers")?.visit_buffers(&mut visit);
    Ok(())
}

/// Has the finalized mode write out what it holds.
///
/// See [`init`] for an example.
///
/// # Errors
///
/// Fails if it is not finalized, or if it reports an error.
pub fn flush() -> Result<(), Error> {
    lock(&MODES).flush()
}

fn set_state(state: State) {
    STATE.store(state as u8, Relaxed);
}

impl Modes {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().filter_map(|(name, _)| name.as_deref())
    }

    fn mode_in(&mut self, needed: State, action: &'static str) -> Result<&mut dyn Mode, Error> {
        let index = self.installed.ok_or(Error::NoMode)?;
        check_state(needed, action)?;
        Ok(&mut *self.all[index].1)
    }

    fn uninstall(&mut self, action: &'static str) -> Result<(), Error> {
        check_state(State::Uninitialized, action)?;
        self.all.retain(|(name, _)| name.is_some());
        self.installed = None;
        Ok(())
    }

    fn finalize(&mut self) -> Result<(), Error> {
        let own = std::mem::take(&mut self.handlers);
        let mode = self.mode_in(State::Initialized, "finalize")?;
        set_state(State::Finalizing);
        let removed = system::change_handlers(|set| {
            set.call = set.call.filter(|_| own.call.is_none());
            set.arguments = set.arguments.filter(|_| own.arguments.is_none());
            set.custom_event = set.custom_event.filter(|_| own.custom_event.is_none());
            set.typed_event = set.typed_event.filter(|_| own.typed_event.is_none());
        });
        let finalized = mode.finalize();
        set_state(State::Finalized);
        removed.and(finalized)
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.mode_in(State::Finalized, "flush")?.flush()?;
        set_state(State::Uninitialized);
        Ok(())
    }
}

fn check_state(needed: State, action: &'static str) -> Result<(), Error> {
    let found = state();
    if found == needed { Ok(()) } else { Err(Error::WrongState { action, needed, found }) }
}
