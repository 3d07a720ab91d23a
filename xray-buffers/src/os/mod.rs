//! What can be done without the allocator: holding signals off, and formatting text.

mod signals;
mod text;

pub use rustix::param::page_size;
pub use signals::with_signals_blocked;
pub(crate) use signals::without_write_signals;
pub use text::{MAX_PAYLOAD, Text};
