//! Starts tracing before `main`, as the environment says. If it says nothing, nothing is started.

use std::ffi::OsString;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{record_link, sled_table, thread, warn};
use crate::api::logging::{self, Startup};

/// The process in which the environment has started a mode, which a forked child is not.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// A variable of the environment. A setuid program has none: its caller must not choose its files.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: `getauxval` has no preconditions.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_setuid)
}

extern "C" fn before_main() {
    // A build script that only links the runtime should not take the log of the program it builds.
    if !sled_table::has_sleds() {
        return;
    }
    // If this fails, so does the start of tracing, which has a caller to tell.
    let _ = thread::reserve_key();
    record_link::before_main();
    if variable("XRAY_CLOCK").is_some_and(|clock| !clock.is_empty() && clock != "monotonic") {
        warn("XRAY_CLOCK is ignored, since it can only be `monotonic`");
    }
    let Startup { patch, listen, mode, .. } = Startup::from_environment(warn);
    if listen && let Err(error) = crate::listen() {
        warn(error);
    }
    if let Some(mode) = mode {
        match logging::select(&mode).and_then(|()| logging::init("")) {
            Ok(()) => STARTED_IN.store(std::process::id(), Relaxed),
            Err(error) => return warn(format_args!("cannot start xray_mode={mode}: {error}")),
        }
    }
    if patch && let Err(error) = crate::patch() {
        warn(error);
    }
}

/// Writes the log of a mode that the environment has started, or that the program has selected in
/// its place. A stream has been ended already, without waiting for ever for a stalled disk.
pub fn at_exit() {
    if STARTED_IN.load(Relaxed) == std::process::id()
        && logging::current().is_some_and(|mode| mode != logging::STREAM_MODE)
        && let Err(error) = logging::remove()
    {
        warn(error);
    }
}
