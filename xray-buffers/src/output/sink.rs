//! What a drain gives its records to.

use std::fmt::Display;
use std::io;

use xray_fmt::{Moment, Record};

use crate::catalog::Catalog;
use crate::clock::Timestamp;

/// Takes the records of one log. They come in stretches that each belong to one thread, and each
/// thread's calls are balanced.
pub trait Sink {
    /// Comes first. The clock has `frequency` ticks in a second, and recording began at `start`.
    fn begin_log(&mut self, frequency: u64, start: Moment, catalog: &Catalog) -> io::Result<()>;

    /// A note about the whole log. This ends a stretch.
    fn log_note(&mut self, note: &dyn Display);

    /// Begins a stretch of the thread with this id, whose time is `at`. Only the first stretch of
    /// a thread has its `name`.
    fn begin_stretch(&mut self, thread: u32, name: Option<&str>, at: Timestamp);

    /// One record of the stretch.
    fn record(&mut self, record: Record<'_>);

    /// Whole records of the stretch, in FDR's encoding.
    fn encoded(&mut self, records: &[u8]);

    /// A note at the stretch's running time.
    fn note(&mut self, note: &dyn Display);

    /// Ends a stretch, and may pass on what has gathered.
    fn end_stretch(&mut self) -> io::Result<()>;

    /// Ends a stretch, and passes on all that has gathered.
    fn flush(&mut self) -> io::Result<()>;

    /// The bytes taken so far, for limits on the size of a log.
    fn size(&self) -> u64;
}
