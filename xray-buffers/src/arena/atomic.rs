//! The standard atomics, or the model checker's in its tests.

#[cfg(not(all(test, loom)))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(all(test, loom))]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
