//! What is left when a recorder has written a log.

use std::io::Write;
use std::path::Path;

use xray_buffers::{LogCounts, LogFile};
use xray_fmt::Loss;

use crate::config::Summary;
use crate::error::Error;

/// Writes a log that is in memory to a file that only its owner can read.
pub fn save(path: &Path, log: &[u8]) -> Result<(), Error> {
    LogFile::open(path).and_then(|mut file| file.write_all(log)).map_err(Error::log(path))
}

pub(super) fn summarise(counts: LogCounts) -> Summary {
    Summary {
        bytes: counts.bytes,
        records: counts.records,
        lost: counts.lost(),
        short_calls: counts.short_calls,
        reached_max_size: counts.losses().any(|(cause, _)| cause == Loss::SizeLimit),
    }
}
