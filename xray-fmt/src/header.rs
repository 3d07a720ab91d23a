//! The 32 bytes that open a log.

use crate::Fault;
use crate::record::field;

const VERSION: u16 = 5;
const FDR_MODE: u16 = 1;

/// What holds for the whole log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The clock's rate does not follow the CPU's speed.
    pub constant_tsc: bool,
    /// The clock runs on while the CPU sleeps.
    pub nonstop_tsc: bool,
    /// Clock ticks in a second.
    pub frequency: u64,
    /// The buffer size that the recorder was set to. Nothing seeks by it.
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

    /// Reads the header at the start of `log`.
    pub fn decode(log: &[u8]) -> Result<Self, Fault> {
        let bytes: &[u8; Self::SIZE] = log.first_chunk().ok_or(Fault::NoHeader)?;
        let version = u16::from_le_bytes(field(bytes, 0));
        let mode = u16::from_le_bytes(field(bytes, 2));
        if (version, mode) != (VERSION, FDR_MODE) {
            return Err(Fault::OtherFormat { version, mode });
        }
        Ok(Self {
            constant_tsc: bytes[4] & 1 != 0,
            nonstop_tsc: bytes[4] & 2 != 0,
            frequency: u64::from_le_bytes(field(bytes, 8)),
            buffer_size: u64::from_le_bytes(field(bytes, 16)),
        })
    }
}
