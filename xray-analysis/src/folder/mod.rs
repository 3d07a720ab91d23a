//! The folder that `xray watch` writes: a file of sums for each interval, and a log for each kept call.
//!
//! Every change is one `rename` or one removal, after any of which the folder is whole. So a reader
//! takes no lock, and a writer can be killed at any moment. `docs/watch.md` has the format.

mod files;
mod kept;
mod ladder;
mod reader;
mod writer;

pub use self::kept::KeptCalls;
pub use self::reader::{Folders, Period};
pub use self::writer::FolderWriter;
