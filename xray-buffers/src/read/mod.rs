//! Takes records out of an arena, and gives them to a [`crate::Sink`] as balanced calls.

mod drain;
mod flight;
pub(crate) mod reader;
mod stream;
mod thread_log;
pub(crate) mod uncommitted;

pub use drain::LogCounts;
pub use flight::FlightReader;
pub use stream::{StreamLog, StreamReader};
