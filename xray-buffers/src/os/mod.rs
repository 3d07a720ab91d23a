//! What can be done without the allocator: getting memory, holding signals off, formatting text.

mod descriptor;
mod pages;
mod region;
mod signals;
mod spare_stack;
mod text;

pub use descriptor::{Descriptor, FileIdentity};
pub(crate) use pages::{PageVec, populate};
pub use region::{Backing, Region, Shape, Zeroed};
pub use rustix::param::page_size;
pub use signals::{with_signals_blocked, without_write_signals};
pub use spare_stack::on_spare_stack;
pub use text::{MAX_PAYLOAD, Text};
