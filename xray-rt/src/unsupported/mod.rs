//! The runtime where there are no sleds.

pub mod sleds;
#[cfg(has_std)]
mod system;

#[cfg(has_std)]
pub use system::*;
