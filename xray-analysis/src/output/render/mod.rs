//! Writes reports as text, for people and for programs.
//!
//! Names and payloads come from traced programs, so each format has one function that they pass
//! through, after which they cannot be taken for its syntax. JSON has times in nanoseconds.

pub mod account;
mod cause;
pub mod crates;
pub mod diff;
pub mod dot;
pub mod dump;
pub mod events;
pub mod flamegraph;
pub mod folder;
pub mod info;
pub mod metrics;
pub mod replay;
pub mod report;
pub mod slowest;
pub mod stacks;
pub mod windows;

pub use super::table::Palette;
pub use super::text::{Count, Text};
