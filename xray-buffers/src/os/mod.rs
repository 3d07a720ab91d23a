//! What can be done without the allocator: guarding descriptors, holding signals off, and formatting
//! text.

mod descriptor;
mod signals;
mod text;

pub use descriptor::{Descriptor, FileIdentity};
pub use rustix::param::page_size;
pub use signals::{with_signals_blocked, without_write_signals};
pub use text::{MAX_PAYLOAD, Text};
