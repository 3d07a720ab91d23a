//! The interface that needs `std`. It is the same on every system, whether or not that has sleds.

mod error;
mod flight;
mod handlers;
#[cfg(feature = "tracing")]
mod layer;
pub mod logging;
mod patching;
mod recorder;
mod stream;
mod triggers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::Error;
pub use flight::FlightBuilder;
pub use handlers::*;
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub(crate) use patching::Choice;
pub use patching::{
    Function, PatchingStatus, functions, patch, patch_function, patch_matching, patching_status,
    unpatch, unpatch_function, unpatch_matching,
};
pub use recorder::{Recorder, Summary};
pub use stream::StreamBuilder;
pub use triggers::Triggers;
pub use xray_fmt::{Argument, FunctionId, NoMatch};

/// Lets `xray attach` and `xray top` trace this process from outside, from now until it ends.
/// `XRAY_OPTIONS=listen=true` does the same.
///
/// It starts one thread, which sleeps until a client comes. The socket is a Unix one, and admits
/// only the process's own user and root. A forked child must call this again.
///
/// ```
/// xray_rt::listen()?;
///
/// // `xray attach PID` finds the socket by its name.
/// let name = format!("@xray-listen-{}-", std::process::id());
/// let sockets = std::fs::read("/proc/net/unix")?;
/// assert!(String::from_utf8_lossy(&sockets).contains(&name));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Fails if the socket or the thread cannot be made.
pub fn listen() -> Result<(), Error> {
    crate::system::listen()
}

/// A panic in a user's writer or mode must not end tracing for good.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
