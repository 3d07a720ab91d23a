//! Where drained records go.

mod fdr;
mod file;
mod sink;

pub(crate) use fdr::FdrWriter;
pub use file::LogFile;
pub use sink::Sink;
