//! Where the snapshots of a set of triggers go.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use xray_buffers::FlightReader;

use crate::error::Error;

pub trait Destination: Send {
    /// Has `reader` take a snapshot, and returns its file if it has one.
    fn take(
        &mut self,
        reader: &mut FlightReader,
        reason: &dyn Display,
    ) -> Result<Option<&Path>, Failure<'_>>;

    /// The file of the provisional snapshot, if there is one.
    fn provisional(&self) -> Option<&Path> {
        None
    }

    /// Marks the snapshot just taken as provisional.
    fn mark_provisional(&mut self) {}

    /// Ends the provisional state of a snapshot, by keeping or removing it.
    fn settle(&mut self, _keep: bool) {}
}

/// Why no snapshot was taken. Unlike an [`Error`], it is made and printed without the allocator.
pub enum Failure<'a> {
    Full { directory: &'a Path, max_bytes: u64 },
    Io { path: &'a Path, source: io::Error },
}

impl From<Failure<'_>> for Error {
    fn from(failure: Failure<'_>) -> Self {
        match failure {
            Failure::Full { directory, max_bytes } => {
                Self::SnapshotsFull { directory: directory.into(), max_bytes }
            }
            Failure::Io { path, source } => Self::log(path)(source),
        }
    }
}

impl Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full { directory, max_bytes } => {
                write!(f, "{} is at `Triggers::max_bytes`, {max_bytes}", directory.display())
            }
            // The system's own text for an error comes in a `String`.
            Self::Io { path, source } => {
                write!(f, "cannot write {}: {}", path.display(), source.kind())?;
                source.raw_os_error().map_or(Ok(()), |code| write!(f, " (os error {code})"))
            }
        }
    }
}
