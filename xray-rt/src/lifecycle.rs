//! Starts tracing before `main`, as the environment says. If it says nothing, nothing is started.
//!
//! The layers below register their own hooks for `fork` and `exit`, when they are first used.

use std::sync::OnceLock;

use crate::config::Choice;
use crate::frontends::logging::{self, Startup};
use crate::frontends::{listener, record_link};
use crate::os::{self, warn};
use crate::probe::{Generation, thread};
use crate::{control, sleds};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// The process in which the environment has started a mode, which a forked child is not.
static STARTED_IN: OnceLock<Generation> = OnceLock::new();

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
    record_link::before_main();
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
        let started = logging::select(&mode).and_then(|()| logging::init(""));
        match started.and_then(|()| Generation::current()) {
            Ok(generation) => _ = STARTED_IN.set(generation),
            Err(error) => return warn(format_args!("cannot start xray_mode={mode}: {error}")),
        }
    }
    if patch && let Err(error) = control::set_patched(Choice::All, true) {
        warn(error);
    }
}

/// Writes the log of a mode that the environment has started, or that the program has selected in
/// its place. A stream has been completed already, without waiting for ever for a stalled disk.
extern "C" fn write_log_of_mode() {
    if STARTED_IN.get().is_some_and(|generation| generation.check().is_ok())
        && logging::current().is_some_and(|mode| mode != logging::STREAM_MODE)
        && let Err(error) = logging::remove()
    {
        warn(error);
    }
}
