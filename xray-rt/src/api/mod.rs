//! What programs call. It is the same on every system, whether or not that has sleds.

mod builders;
mod handlers;
#[cfg(feature = "tracing")]
mod layer;
mod listen;
mod patching;
mod recorder;

pub use builders::{FlightBuilder, StreamBuilder};
pub use handlers::*;
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub use listen::listen;
pub use patching::*;
pub use recorder::Recorder;
