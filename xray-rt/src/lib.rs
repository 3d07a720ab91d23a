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
//! # let directory = tempfile::tempdir()?;
//! # let log = directory.path().join("run.xray");
//! let recorder = Recorder::stream(&log).start()?;
//! handle(7);
//! let summary = recorder.finish()?;
//! assert_eq!(summary.records, 3); // an entry, the event and an exit
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(not(has_std), no_std)]

#[cfg(has_std)]
mod api;
mod event;
#[cfg_attr(has_sleds, path = "linux/mod.rs")]
#[cfg_attr(not(has_sleds), path = "unsupported/mod.rs")]
mod system;

#[cfg(has_std)]
pub use api::*;
pub use xray_macros::xray;

/// Traces a block as if it were a function named `name` inside the enclosing one, and gives its
/// value. `return`, `?` and `break` work as they do without it; `.await` is refused.
///
/// ```
/// # use xray_rt::xray_block;
/// fn total(text: &str) -> Result<u32, std::num::ParseIntError> {
///     let numbers: Vec<u32> = xray_block!("parse", {
///         text.split(',').map(str::parse).collect::<Result<_, _>>()?
///     });
///     Ok(numbers.iter().sum())
/// }
/// assert_eq!(total("1,2"), Ok(3));
/// ```
#[macro_export]
macro_rules! xray_block {
    ($($name_and_block:tt)+) => {
        $crate::__private::block!($crate $($name_and_block)+)
    };
}

/// What the macros expand to. It can change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(not(has_sleds))]
    pub use xray_macros::leave_unchanged as xray_trace;
    #[cfg(has_sleds)]
    pub use xray_macros::xray_trace;
    pub use xray_macros::{block, payload};

    pub use crate::event::Payload;
    pub use crate::system::sleds::*;

    /// A value of any type, for a branch that is never taken.
    pub fn never<T>() -> T {
        unreachable!()
    }
}
