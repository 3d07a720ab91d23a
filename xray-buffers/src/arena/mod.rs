//! The memory that threads write and readers read, and the rules by which they share its blocks.

pub(crate) mod atomic;
pub(crate) mod checkpoint;
mod free_list;
pub(crate) mod layout;
mod limits;
mod mapping;
mod pool;

pub use layout::{MAX_DEPTH, MAX_FUNCTIONS, MAX_READERS, MAX_THREADS};
pub use limits::Overdue;
pub use mapping::Arena;
