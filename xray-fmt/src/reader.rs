//! Reads records from a log in memory, borrowing their payloads.

use crate::{Header, Record};

/// What is wrong with some bytes of a log.
///
/// See [`ReadError`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There are fewer bytes than a header takes.
    #[error("the file is shorter than a log's 32-byte header")]
    NoHeader,
    /// The header is not that of FDR version 5.
    #[error("expected an FDR log (mode 1) of version 5, found mode {mode} and version {version}")]
    OtherFormat {
        /// The version field.
        version: u16,
        /// The mode field.
        mode: u16,
    },
    /// The bytes end inside a record.
    #[error("the data ends inside a record")]
    CutRecord,
    /// The bytes end inside a payload of this size.
    #[error("the data ends inside an event of {0} bytes")]
    CutPayload(u32),
    /// A function record has an action that FDR does not define.
    #[error("a function record has the unknown action {0}")]
    UnknownAction(u8),
    /// A function record has the id 0, as zeroed memory does.
    #[error("a function record has the id 0")]
    FunctionZero,
    /// A metadata record has a kind that version 5 does not define.
    #[error("a metadata record has the unknown kind {0}")]
    UnknownKind(u8),
    /// A basic-mode record has a type that is neither a call nor an argument.
    #[error("a basic-mode record has the unknown type {0}")]
    UnknownType(u16),
    /// A basic-mode record has an id that is 0, or too large for a function.
    #[error("a basic-mode record has the function id {0}")]
    FunctionOutOfRange(u32),
    /// No buffer starts where one should.
    #[error("no buffer starts here")]
    NoBuffer,
    /// A record that opens a buffer is in the middle of one.
    #[error("a record that opens a buffer is in the middle of one")]
    Misplaced,
    /// A buffer has this many bytes fewer than it says.
    #[error("a buffer ends {0} bytes early")]
    CutBuffer(u64),
}

/// A [`Fault`] and where it is.
///
/// ```
/// # use xray_fmt::{Fault, Header, ReadError, Reader, Record};
/// let mut log = Header::new(1_000_000_000).encode().to_vec();
/// Record::Pid { pid: 41 }.encode(&mut log);
///
/// let (_, mut records) = Reader::open(&log[..40])?;
/// let error = records.next().unwrap().unwrap_err();
/// assert_eq!(error, ReadError { offset: 32, fault: Fault::CutRecord });
/// assert_eq!(error.to_string(), "at byte 32, the data ends inside a record");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}, {fault}")]
pub struct ReadError {
    /// Bytes from the start of the log to the record at fault.
    pub offset: usize,
    /// What is wrong there.
    pub fault: Fault,
}

/// Yields a log's records in file order, and ends after the first error.
///
/// ```
/// # use xray_fmt::{Header, Reader, Record};
/// let mut log = Header::new(1_000_000_000).encode().to_vec();
/// Record::Pid { pid: 41 }.encode(&mut log);
///
/// let (header, mut records) = Reader::open(&log)?;
/// assert_eq!((header.frequency, records.offset()), (1_000_000_000, 32));
/// assert_eq!(records.next(), Some(Ok(Record::Pid { pid: 41 })));
/// assert_eq!(records.next(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    /// Reads the header of `log`, and returns it with a reader of the records after it.
    pub fn open(log: &'a [u8]) -> Result<(Header, Self), ReadError> {
        let header = Header::decode(log).map_err(|fault| ReadError { offset: 0, fault })?;
        Ok((header, Self { rest: &log[Header::SIZE..], offset: Header::SIZE }))
    }

    /// Bytes from the start of the log to the next record.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Result<Record<'a>, ReadError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(match Record::decode(self.rest) {
            Ok(record) => {
                self.rest = &self.rest[record.size()..];
                self.offset += record.size();
                Ok(record)
            }
            Err(fault) => {
                self.rest = &[];
                Err(ReadError { offset: self.offset, fault })
            }
        })
    }
}
