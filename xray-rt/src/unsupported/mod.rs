//! The runtime where there are no sleds.

#[cfg(has_std)]
mod runtime;
pub mod sleds;

#[cfg(has_std)]
pub use runtime::*;
