//! The two records in which FDR versions 1 to 4 differ from version 5.

use crate::record::field;
use crate::{Fault, Record};

const END_OF_BUFFER: u8 = 1;

/// A record of an FDR log of any version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum AnyRecord<'a> {
    /// A record that version 5 has too.
    Current(Record<'a>),
    /// Version 1: the rest of the buffer is garbage.
    EndOfBuffer,
    /// Versions 1 to 4: a custom event at `ticks`, which leaves the thread's running time alone.
    /// Only version 4 has the `cpu`.
    TimedEvent { ticks: u64, cpu: Option<u16>, payload: &'a [u8] },
}

impl<'a> AnyRecord<'a> {
    /// Reads the record at the start of `bytes`; it takes [`AnyRecord::size`] of them.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8], version: u16) -> Result<Self, Fault> {
        match Record::decode(bytes) {
            Ok(Record::CustomEvent { payload, .. }) if version < 5 => {
                let cpu = (version == 4).then(|| u16::from_le_bytes(field(bytes, 13)));
                Ok(Self::TimedEvent { ticks: u64::from_le_bytes(field(bytes, 5)), cpu, payload })
            }
            Err(Fault::UnknownKind(END_OF_BUFFER)) if version == 1 => Ok(Self::EndOfBuffer),
            other => other.map(Self::Current),
        }
    }

    /// Bytes that the record takes in a log.
    #[inline(always)]
    pub fn size(&self) -> usize {
        match self {
            Self::Current(record) => record.size(),
            Self::EndOfBuffer => Record::METADATA_SIZE,
            Self::TimedEvent { payload, .. } => Record::METADATA_SIZE + payload.len(),
        }
    }
}
