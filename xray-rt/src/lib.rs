//! Function-call tracing that costs two nops until it is turned on. Each nop is a *sled*: a place
//! that the runtime can *patch* into a jump to its own code while the program runs.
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
#![cfg_attr(may_rebuild_std, feature(linkage))]

// The layers, from the bottom up. Each imports only those before it; see `docs/architecture.md`.

#[cfg(has_std)]
mod config;

#[cfg(has_std)]
mod error;

#[cfg(has_std)]
mod sync;

#[cfg(has_sleds)]
mod os;

#[cfg(has_sleds)]
mod probe;

#[cfg(has_sleds)]
mod arch;

#[cfg(has_sleds)]
mod sleds;

#[cfg(has_sleds)]
mod control;

#[cfg(has_sleds)]
mod recorders;

#[cfg(all(has_std, not(has_sleds)))]
#[path = "unsupported/layers.rs"]
mod unsupported;
#[cfg(all(has_std, not(has_sleds)))]
use unsupported::{control, lifecycle, os, recorders};

#[cfg(has_std)]
mod frontends;

#[cfg(has_sleds)]
mod lifecycle;

#[cfg_attr(not(has_sleds), path = "unsupported/expansion.rs")]
mod expansion;

mod event;

#[cfg(has_std)]
mod api;

#[cfg(has_std)]
pub use xray_fmt::{Budget, BudgetError, FunctionId, NoMatch};
pub use xray_macros::xray;

#[cfg(has_std)]
pub use self::{
    api::*,
    config::{
        Argument, ArgumentHandler, CallHandler, CustomEventHandler, EntryKind, Function, Handlers,
        PatchingStatus, Summary, Triggers, TypedEventHandler,
    },
    error::Error,
    frontends::logging,
};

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
    pub use crate::expansion::*;

    /// For a glob import into a traced module.
    pub mod attribute {
        pub use xray_macros::xray;
    }

    /// A value of any type, for a branch that is never taken.
    pub fn never<T>() -> T {
        unreachable!()
    }
}
