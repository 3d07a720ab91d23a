//! The 32 bytes that open a log.

use std::fmt;

use crate::record::field;
use crate::{ByteOrder, Fault};

const VERSION: u16 = 5;
const BASIC_MODE: u16 = 0;
const FDR_MODE: u16 = 1;

/// How the records after a header are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Format {
    /// Buffers of FDR records, of version 1 to 5.
    Fdr { version: u16 },
    /// [`crate::BasicRecord`]s, of version 1 to 3.
    Basic { version: u16, order: ByteOrder },
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fdr { version } => write!(f, "FDR version {version}"),
            Self::Basic { version, .. } => write!(f, "basic mode version {version}"),
        }
    }
}

/// What holds for the whole log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The clock's rate does not follow the CPU's speed.
    pub constant_tsc: bool,
    /// The clock runs on while the CPU sleeps.
    pub nonstop_tsc: bool,
    /// Clock ticks in a second.
    pub frequency: u64,
    /// The buffer size that the recorder was set to. Only FDR version 1 is framed by it.
    pub buffer_size: u64,
}

impl Header {
    /// Bytes in a header.
    pub const SIZE: usize = 32;

    /// A header for a steady clock of `frequency` ticks a second.
    pub const fn new(frequency: u64) -> Self {
        Self { constant_tsc: true, nonstop_tsc: true, frequency, buffer_size: 0 }
    }

    /// The header as it stands in a log.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[0..2].copy_from_slice(&VERSION.to_le_bytes());
        bytes[2..4].copy_from_slice(&FDR_MODE.to_le_bytes());
        bytes[4] = u8::from(self.constant_tsc) | u8::from(self.nonstop_tsc) << 1;
        bytes[8..16].copy_from_slice(&self.frequency.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.buffer_size.to_le_bytes());
        bytes
    }

    /// The header of a little-endian basic-mode log of version 3, with the same clock.
    pub fn encode_basic(&self) -> [u8; Self::SIZE] {
        let mut bytes = Self { buffer_size: 0, ..*self }.encode();
        bytes[0..2].copy_from_slice(&3_u16.to_le_bytes());
        bytes[2..4].copy_from_slice(&BASIC_MODE.to_le_bytes());
        bytes
    }

    /// Reads the header at the start of `log`, in any binary format that XRay has written.
    pub fn decode_any(log: &[u8]) -> Result<(Format, Self), Fault> {
        let bytes: &[u8; Self::SIZE] = log.first_chunk().ok_or(Fault::NoHeader)?;
        let version = u16::from_le_bytes(field(bytes, 0));
        let mode = u16::from_le_bytes(field(bytes, 2));
        let order = if version > u8::MAX.into() { ByteOrder::Big } else { ByteOrder::Little };
        let format = match (mode, version, version.swap_bytes()) {
            (FDR_MODE, 1..=VERSION, _) => Format::Fdr { version },
            (BASIC_MODE, version @ 1..=3, _) | (BASIC_MODE, _, version @ 1..=3) => {
                Format::Basic { version, order }
            }
            _ => return Err(Fault::OtherFormat { version, mode }),
        };
        let flags = order.u32(bytes, 4);
        let header = Self {
            constant_tsc: flags & 1 != 0,
            nonstop_tsc: flags & 2 != 0,
            frequency: order.u64(bytes, 8),
            buffer_size: if mode == FDR_MODE { order.u64(bytes, 16) } else { 0 },
        };
        Ok((format, header))
    }
}
