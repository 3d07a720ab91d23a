//! One thread's end of an arena. Nothing here allocates or locks.

pub(crate) mod chain;
mod deadline;
pub mod offsets;
mod open_calls;
mod producer;

pub use producer::{Ended, Producer};
