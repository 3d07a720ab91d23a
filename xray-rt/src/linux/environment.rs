//! Starts tracing before `main`, as the environment says. If it says nothing, nothing is done.

use std::ffi::OsString;

use super::{record_link, sled_table, warn};
use crate::api::logging::{self, Startup};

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
    record_link::before_main();
    if !sled_table::has_sleds() {
        return;
    }
    let Startup { patch, listen, mode, .. } = Startup::from_environment(warn);
    if listen && let Err(error) = crate::listen() {
        warn(error);
    }
    if let Some(mode) = mode {
        match logging::select(&mode).and_then(|()| logging::init("")) {
            // SAFETY: the C library also runs, and so forgets, the hook if this module is unloaded.
            Ok(()) => _ = unsafe { libc::atexit(write_log) },
            Err(error) => return warn(format_args!("XRAY_OPTIONS: {error}")),
        }
    }
    if patch && let Err(error) = crate::patch() {
        warn(error);
    }
}

extern "C" fn write_log() {
    // A forked child has no `Process`, and the log is its parent's.
    if super::process::Process::existing().is_some()
        && let Err(error) = logging::remove()
    {
        warn(error);
    }
}
