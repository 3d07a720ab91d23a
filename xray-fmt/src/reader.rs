//! Reads records from a log in memory, borrowing their payloads.

use crate::{Fault, Header, Record};

/// A [`Fault`] and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}, {fault}")]
pub struct ReadError {
    /// Bytes from the start of the log to the record at fault.
    pub offset: usize,
    /// What is wrong there.
    pub fault: Fault,
}

/// Yields a log's records in file order, and ends after the first error.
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
