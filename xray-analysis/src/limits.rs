//! The largest logs that can be read.

/// The most functions that a [`crate::Log`] can have.
pub const MAX_FUNCTIONS: usize = 1 << 20;

/// The deepest that calls can nest.
pub const MAX_DEPTH: usize = 1 << 20;
