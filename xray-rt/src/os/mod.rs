//! What the runtime needs of Linux and the C library. Nothing here knows about tracing.

pub mod code;
mod descriptors;
pub mod module;
pub mod panics;
mod process;
mod pthread;
pub mod stack;
mod stderr;

pub use descriptors::leave_shared_table;
pub use process::{Errno, after_fork_in_child, at_exit, cpu_time, keeping_errno, variable};
pub use pthread::{DEFAULT_STACK_SIZE, Pthread};
pub use stderr::{Relay, remember_stderr, warn};
