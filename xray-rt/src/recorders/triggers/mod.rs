//! Takes snapshots when something goes wrong.
//!
//! A slow call or a signal comes where little can be done safely, so it only leaves a request for
//! the triggers' own thread. That thread is also the watchdog for calls that do not end.

mod armed;
mod signal_names;
mod signals;
mod snapshots;
mod watch;

pub use armed::Armed;
pub use snapshots::{Cause, Destination, SnapshotFiles};
