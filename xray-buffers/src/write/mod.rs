//! One thread's end of an arena. Nothing here uses the allocator, or waits for a lock of the program.

mod call_samples;
pub(crate) mod chain;
mod deadline;
mod frame;
pub mod offsets;
mod open_calls;
mod polls;
mod producer;
mod results;
mod sampler;
pub(crate) mod short_counts;
mod stalls;
mod tail_calls;

pub use call_samples::CallSample;
pub use polls::AsyncProgress;
pub use producer::{Ended, Producer};
