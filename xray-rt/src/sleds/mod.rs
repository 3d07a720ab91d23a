//! Finds the sleds in this executable or library, and rewrites them.

mod attribute;
mod inlining;
mod patcher;
mod sources;
mod table;

pub use attribute::{Description, ENTRY_SLED, EXIT_SLED};
pub use patcher::Patcher;
pub use sources::{has_sleds, read_table};
pub use table::{FunctionSet, Table, empty_catalog};
