//! Takes records out of an arena, and gives them to a [`crate::Sink`] as balanced calls.

mod counts;
mod drain;
mod flight;
pub(crate) mod pass;
pub(crate) mod reader;
mod stream;
mod thread_log;

pub use counts::LogCounts;
pub use flight::{FlightReader, Freezer};
pub use stream::{StreamLog, StreamReader};
