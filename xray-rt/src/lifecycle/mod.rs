//! Starts tracing before `main`, as the environment says. If it says nothing, nothing is started.
//!
//! The layers below register their own hooks for `fork` and `exit`, when they are first used.

mod child;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Choice;
use crate::error::Error;
use crate::frontends::logging::{self, Startup};
use crate::frontends::{listener, record_link};
use crate::os::{self, warn};
use crate::probe::{PerProcess, thread};
use crate::{control, sleds};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// Whether the environment has started a mode in this very process.
static HAS_MODE: PerProcess<AtomicBool> = PerProcess::new();

/// From a static library, a linker takes only the objects that something refers to.
pub fn keep_linked() {
    std::hint::black_box(&BEFORE_MAIN);
}

extern "C" fn before_main() {
    os::remember_stderr();
    // A build script that only links the runtime should not take the log of the program it builds.
    if !sleds::has_sleds() {
        return;
    }
    // If this fails, so does the start of tracing, which has a caller to tell.
    let _ = thread::reserve_key();
    if record_link::before_main() {
        child::follow_forks();
    }
    if os::variable("XRAY_CLOCK").is_some_and(|clock| !clock.is_empty() && clock != "monotonic") {
        warn("XRAY_CLOCK is ignored, since it can only be `monotonic`");
    }
    let Startup { patch, listen, mode, .. } = Startup::from_environment(warn);
    if listen && let Err(error) = listener::listen() {
        warn(error);
    }
    if let Some(mode) = mode {
        // Registered first, so that it runs after the hook that completes streams.
        os::at_exit(write_log_of_mode);
        match logging::start_for_environment(&mode).and_then(|()| remember_mode()) {
            Ok(()) => child::follow_forks(),
            Err(error) => return warn(format_args!("cannot start xray_mode={mode}: {error}")),
        }
    }
    if patch && let Err(error) = control::set_patched(Choice::All, true) {
        warn(error);
    }
}

fn remember_mode() -> Result<(), Error> {
    HAS_MODE.get().map(|has_mode| has_mode.store(true, Relaxed))
}

fn restart_mode_in_child() {
    let is_patched = control::is_any_sled_patched();
    let patch = |()| if is_patched { control::set_patched(Choice::All, true) } else { Ok(0) };
    if let Err(error) = logging::restart_in_child().and_then(|()| remember_mode()).and_then(patch) {
        warn(format_args!("the forked process {} gets no log: {error}", std::process::id()));
    }
}

/// Writes the log of a mode that the environment has started, or that the program has selected in
/// its place. A stream has been completed already, without waiting for ever for a stalled disk.
extern "C" fn write_log_of_mode() {
    if HAS_MODE.existing().is_some_and(|has_mode| has_mode.load(Relaxed))
        && logging::current().is_some_and(|mode| mode != logging::STREAM_MODE)
        && let Err(error) = logging::remove()
    {
        warn(error);
    }
}
