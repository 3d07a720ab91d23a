//! Writes records, refusing those that would make LLVM reject the whole log.

use std::io::{self, Write};

use crate::{Header, Record};

/// Why something was not written.
///
/// ```
/// # use xray_fmt::{Header, Record, WriteError, Writer};
/// let mut writer = Writer::new(Vec::new(), &Header::new(1_000_000_000))?;
/// let refused = writer.record(&Record::CustomEvent { delta: 0, payload: b"" });
/// assert!(matches!(refused, Err(WriteError::PayloadSize(0))));
/// assert_eq!(writer.into_inner().len(), Header::SIZE);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// An event's payload has this size, which FDR cannot hold.
    #[error("an event's payload must have 1 to {max} bytes, but has {0}", max = i32::MAX)]
    PayloadSize(usize),
    /// The output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes raw records in the order given. It makes many small writes, so buffer a file.
///
/// ```
/// # use xray_fmt::{Header, Record, Writer};
/// let mut writer = Writer::new(Vec::new(), &Header::new(1_000_000_000))?;
/// writer.buffer(&[
///     Record::NewBuffer { thread: 42 },
///     Record::WallClock { seconds: 1, microseconds: 1 },
///     Record::NewCpu { cpu: 0, ticks: 5_000 },
/// ])?;
/// let log = writer.into_inner();
/// assert_eq!(Record::decode(&log[Header::SIZE..])?, Record::BufferExtents { bytes: 48 });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
}

impl<W: Write> Writer<W> {
    /// Begins a log with `header`.
    pub fn new(mut out: W, header: &Header) -> Result<Self, WriteError> {
        out.write_all(&header.encode())?;
        Ok(Self { out })
    }

    /// Writes one record, or nothing if it is refused.
    pub fn record(&mut self, record: &Record<'_>) -> Result<(), WriteError> {
        check(record)?;
        self.out.write_all(&record.head().to_le_bytes()[..record.head_size()])?;
        Ok(self.out.write_all(record.payload().unwrap_or_default())?)
    }

    /// Writes `records` after the [`Record::BufferExtents`] that counts them, or nothing if one
    /// is refused.
    pub fn buffer(&mut self, records: &[Record<'_>]) -> Result<(), WriteError> {
        records.iter().try_for_each(check)?;
        let bytes = records.iter().map(|record| record.size() as u64).sum();
        self.record(&Record::BufferExtents { bytes })?;
        records.iter().try_for_each(|record| self.record(record))
    }

    /// Gives back the output, without flushing it.
    pub fn into_inner(self) -> W {
        self.out
    }
}

fn check(record: &Record<'_>) -> Result<(), WriteError> {
    match record.payload().map(<[u8]>::len) {
        Some(size) if size == 0 || size > i32::MAX as usize => Err(WriteError::PayloadSize(size)),
        _ => Ok(()),
    }
}
