//! The interface that needs `std`. It is the same on every system, whether or not that has sleds.

mod error;
mod patching;
mod recorder;

pub use error::Error;
pub use patching::{patch, unpatch};
pub use recorder::{FlightBuilder, Recorder, StreamBuilder, Summary};
