//! Takes snapshots when something goes wrong.
//!
//! A slow call or a signal comes where little can be done safely, so it only leaves a request for
//! the triggers' own thread. That thread is also the watchdog for calls that do not end.

// From the bottom up. Each imports only those before it.

mod signal_names;

mod action;

mod delivery;

mod reserve_stack;

mod signal_stacks;

mod rate_limit;

mod slow_calls;

mod slots;

mod ballast;

mod destination;

mod directory;

mod files;

mod writer;

mod watch;

mod crashes;

mod signals;

mod armed;

pub use armed::Armed;
pub use destination::{Destination, Failure};
pub use files::SnapshotFiles;
