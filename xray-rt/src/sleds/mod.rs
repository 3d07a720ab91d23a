//! Finds the sleds in this executable or library, and rewrites them.

mod attribute;
mod compiler;
mod entries;
mod map;
mod patcher;
mod sources;
mod table;

pub use attribute::{Description, ENTRY_SLED, EXIT_SLED};
pub use patcher::Patcher;
pub use sources::{has_sleds, read_table};
pub use table::{Chosen, FunctionSet, Table, empty_catalog};
