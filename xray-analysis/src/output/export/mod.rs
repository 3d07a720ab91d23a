//! Writes a view's calls and events in the formats of other tools.
//!
//! Each export streams. Those that take `by_time` put all threads in one order of time, and
//! otherwise write one thread after another.

mod basic;
mod levels;
mod parquet;
mod perfetto;
mod records;
mod trace_event;
mod yaml;

pub use self::basic::basic;
pub use self::parquet::parquet;
pub use self::perfetto::perfetto;
pub use self::trace_event::trace_event;
pub use self::yaml::{yaml, yaml_map};
