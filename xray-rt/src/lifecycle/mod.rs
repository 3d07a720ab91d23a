//! Starts tracing before `main`, as the environment says. If it says nothing, nothing is started.
//!
//! The layers below register their own hooks for `fork` and `exit`, when they are first used.

mod child;
mod mode;

use crate::config::Choice;
use crate::frontends::logging::Startup;
use crate::frontends::{listener, record_link};
use crate::os::{self, warn};
use crate::probe::thread;
use crate::{control, sleds};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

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
        match mode::start(&mode) {
            Ok(()) => child::follow_forks(),
            Err(error) => return warn(format_args!("cannot start xray_mode={mode}: {error}")),
        }
    }
    if patch && let Err(error) = control::set_patched(Choice::All, true) {
        warn(error);
    }
}
