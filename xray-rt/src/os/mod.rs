//! What the runtime needs of Linux and the C library. Nothing here knows about tracing.

pub mod code;
pub mod module;
mod process;

pub use process::{after_fork_in_child, at_exit, keeping_errno, variable, warn};
