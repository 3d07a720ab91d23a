//! Function-call tracing that costs two nops until it is turned on.
//!
//! Put [`#[xray]`](xray) on the functions of interest. Then run the program under `xray record`,
//! or start a [`Recorder`] in it, and read the log with `xray account` or `llvm-xray`.
//!
//! ```
//! use xray_rt::{Recorder, xray, xray_custom_event};
//!
//! #[xray]
//! fn handle(id: u64) {
//!     xray_custom_event!("request {id}");
//! }
//!
//! # let log = std::env::temp_dir().join(format!("xray-doc-{}.xray", std::process::id()));
//! let recorder = Recorder::stream(&log).start()?;
//! handle(7);
//! let summary = recorder.finish()?;
//! assert_eq!(summary.records, 3); // an entry, the event and an exit
//! # std::fs::remove_file(log)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod event;
mod linux;
mod recorder;

pub use error::Error;
pub use recorder::{FlightBuilder, Recorder, StreamBuilder, Summary};
pub use xray_macros::xray;

use linux as system;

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

/// What the macros expand to. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use xray_macros::payload;

    pub use crate::event::Payload;
    pub use crate::system::private::*;
}
