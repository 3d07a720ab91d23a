//! The interface that needs `std`. It is the same on every system, whether or not that has sleds.

mod error;
mod flight;
mod handlers;
pub mod logging;
mod patching;
mod recorder;
mod stream;
mod triggers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::Error;
pub use flight::FlightBuilder;
pub use handlers::*;
pub(crate) use patching::Choice;
pub use patching::{
    Function, PatchingStatus, functions, patch, patch_function, patch_matching, patching_status,
    unpatch, unpatch_function, unpatch_matching,
};
pub(crate) use recorder::Selection;
pub use recorder::{Recorder, Summary};
pub use stream::StreamBuilder;
pub use triggers::Triggers;
pub use xray_fmt::{Argument, FunctionId};

/// A panic in a user's writer or mode must not end tracing for good.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
