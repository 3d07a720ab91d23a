//! The ways to start a recorder from outside the program's own code, and LLVM's logging interface.

#[cfg(has_sleds)]
pub mod listener;
pub mod logging;
#[cfg(has_sleds)]
pub mod record_link;

#[cfg(not(has_sleds))]
pub use crate::unsupported::listener;
