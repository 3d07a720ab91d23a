//! The logging mode that the environment starts, in each process of a family.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Choice;
use crate::control;
use crate::error::Error;
use crate::frontends::logging;
use crate::os::{self, warn};
use crate::probe::PerProcess;

/// Whether the environment has started a mode in this very process.
static HAS_MODE: PerProcess<AtomicBool> = PerProcess::new();

pub fn start(mode: &str) -> Result<(), Error> {
    // Registered first, so that it runs after the hook that completes streams.
    os::at_exit(write_log);
    logging::start_for_environment(mode).and_then(|()| remember())
}

fn remember() -> Result<(), Error> {
    HAS_MODE.get().map(|has_mode| has_mode.store(true, Relaxed))
}

pub fn restart_in_child() {
    let is_patched = control::is_any_sled_patched();
    let patch = |()| if is_patched { control::set_patched(Choice::All, true) } else { Ok(0) };
    if let Err(error) = logging::restart_in_child().and_then(|()| remember()).and_then(patch) {
        warn(format_args!("the forked process {} gets no log: {error}", std::process::id()));
    }
}

/// Writes the log of a mode that the environment has started, or that the program has selected in
/// its place. A stream has been completed already, without waiting for ever for a stalled disk.
extern "C" fn write_log() {
    if HAS_MODE.existing().is_some_and(|has_mode| has_mode.load(Relaxed))
        && logging::current().is_some_and(|mode| mode != logging::STREAM_MODE)
        && let Err(error) = logging::remove()
    {
        warn(error);
    }
}
