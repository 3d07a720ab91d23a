//! The modes that are registered, and the lifecycle of the one that is installed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{LazyLock, Mutex};

use super::built_in::{self, FLIGHT_MODE, STREAM_MODE};
use super::mode::Mode;
use crate::config::{Handlers, State};
use crate::control;
use crate::error::Error;
use crate::sync::lock;

struct Modes {
    /// A mode without a name comes last, and is here only while it is installed.
    all: Vec<(Option<String>, Box<dyn Mode>)>,
    installed: Option<usize>,
    /// The handlers that the installed mode has set.
    handlers: Handlers,
}

/// The mode that is logging is the one that the environment has started.
static IS_ENVIRONMENTS: AtomicBool = AtomicBool::new(false);
static STATE: AtomicU8 = AtomicU8::new(State::Uninitialized as u8);
static MODES: LazyLock<Mutex<Modes>> = LazyLock::new(|| {
    let entry = |name: &str| Some((Some(name.to_owned()), built_in::new(name, false)?));
    let all = [FLIGHT_MODE, STREAM_MODE].into_iter().filter_map(entry).collect();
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
    control::change_handlers(|set| {
        set.call = new.call.or(set.call);
        set.arguments = new.arguments.or(set.arguments);
        set.custom_event = new.custom_event.or(set.custom_event);
        set.typed_event = new.typed_event.or(set.typed_event);
    })
}

/// Removes the installed mode's handlers, and stops it.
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
/// # Errors
///
/// Fails if it is not finalized.
pub fn visit_buffers(mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
    lock(&MODES).mode_in(State::Finalized, "visit the buffers")?.visit_buffers(&mut visit);
    Ok(())
}

/// Has the finalized mode write out what it holds.
///
/// # Errors
///
/// Fails if it is not finalized, or if it reports an error.
pub fn flush() -> Result<(), Error> {
    lock(&MODES).flush()
}

/// Selects and starts the mode that `XRAY_OPTIONS` names.
#[cfg(has_sleds)]
pub(crate) fn start_for_environment(name: &str) -> Result<(), Error> {
    select(name)?;
    let is_built_in = lock(&MODES).renew_for_environment();
    init("").inspect(|()| IS_ENVIRONMENTS.store(is_built_in, Relaxed))
}

/// Whether a forked child should call [`restart_in_child`]. This neither allocates nor locks.
#[cfg(has_sleds)]
pub(crate) fn is_environments_mode_running() -> bool {
    IS_ENVIRONMENTS.load(Relaxed)
}

/// Starts the environment's mode again, with a log of this process's own.
#[cfg(has_sleds)]
pub(crate) fn restart_in_child() -> Result<(), Error> {
    // A thread of the parent's may have held the lock, and would never release it here.
    MODES.try_lock().or(Err(Error::Forked))?.renew_for_environment();
    IS_ENVIRONMENTS.store(false, Relaxed);
    set_state(State::Uninitialized);
    init("").inspect(|()| IS_ENVIRONMENTS.store(true, Relaxed))
}

fn set_state(state: State) {
    STATE.store(state as u8, Relaxed);
}

impl Modes {
    /// Replaces the installed mode with a new one, and returns true, if it is built in.
    #[cfg(has_sleds)]
    fn renew_for_environment(&mut self) -> bool {
        let Some((Some(name), mode)) = self.installed.map(|it| &mut self.all[it]) else {
            return false;
        };
        // In a forked child the old one holds the parent's recorder, which must not be dropped.
        built_in::new(name, true)
            .map(|new| std::mem::forget(std::mem::replace(mode, new)))
            .is_some()
    }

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
        IS_ENVIRONMENTS.store(false, Relaxed);
        set_state(State::Finalizing);
        let removed = control::change_handlers(|set| {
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
