//! Looks at a traced process from outside its threads, through `/proc` and the cgroup's files.
//!
//! Any thread that has time to spare calls [`watch`]. What it has found is kept in the arena, so
//! several watchers share the work. None of this allocates: a watcher may have a crash log to write.

mod files;
pub(crate) mod quota;
mod threads;

pub(crate) use files::TaskFiles;
pub use threads::{WATCH_PERIOD, watch};
