//! Turning sleds on and off.

use crate::{Error, system};

/// Turns every sled into a call of the runtime. [`Recorder`]s do this when they start.
///
/// Other threads can be running the very functions that it patches. If no recorder is running,
/// the sleds stay patched until [`unpatch`], whichever recorders come and go.
///
/// # Errors
///
/// Fails, and leaves all sleds as nops, if the system does not let the program change its code or
/// if a debugger has a breakpoint on a sled.
pub fn patch() -> Result<(), Error> {
    system::patch()
}

/// Turns every sled back into a nop, which pauses all recorders until [`patch`].
///
/// Calls that are open now are marked as cut in the log.
///
/// # Errors
///
/// As for [`patch`].
pub fn unpatch() -> Result<(), Error> {
    system::unpatch()
}
