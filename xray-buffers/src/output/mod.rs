//! Where drained records go.

mod fdr;
mod file;
mod sink;

pub(crate) use fdr::FdrWriter;
pub use fdr::empty_log;
pub use file::{ClosedLogFile, LogFile};
pub use sink::Sink;
