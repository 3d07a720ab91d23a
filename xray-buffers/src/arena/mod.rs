//! The memory that threads write and readers read, and the rules by which they share its blocks.

pub(crate) mod atomic;
pub(crate) mod checkpoint;
mod dropped;
mod free_list;
mod functions;
pub(crate) mod layout;
mod mapping;
mod overdue;
mod pool;
pub(crate) mod sightings;
pub(crate) mod waiting;

pub use layout::{MAX_DEPTH, MAX_FUNCTIONS, MAX_READERS, MAX_THREADS};
pub use mapping::Arena;
pub use overdue::Overdue;
