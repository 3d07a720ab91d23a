//! The recorders that run inside the program: the stream, and the flight recorder with its triggers.
//!
//! Each drops its claim last, so that its log shows open calls as cut by the end of the log, and
//! not by unpatching.

mod destination;
mod flight;
mod last_thread;
mod outcome;
pub mod own_thread;
mod stream;
pub mod triggers;

pub use destination::Destination;
pub use flight::Flight;
pub use stream::Stream;
