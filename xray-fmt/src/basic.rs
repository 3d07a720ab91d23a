//! The records of LLVM's basic mode, versions 1 to 3. Each has 32 bytes.
//!
//! | record | fields |
//! |---|---|
//! | call | u16 0, u8 CPU, u8 action, u32 function, u64 ticks, u32 thread, u32 pid |
//! | argument | u16 1, 2 spare bytes, u32 function, u32 thread, u32 pid, u64 value |

use crate::record::field;
use crate::{Action, Fault, FunctionId};

const CALL: u16 = 0;
const ARGUMENT: u16 = 1;
const FIRST_VERSION_WITH_PIDS: u16 = 3;

/// The byte order of the machine that wrote a basic-mode log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    #[inline(always)]
    fn little<const N: usize>(self, bytes: &[u8], at: usize) -> [u8; N] {
        let mut value = field(bytes, at);
        if self == Self::Big {
            value.reverse();
        }
        value
    }

    #[inline(always)]
    pub(crate) fn u32(self, bytes: &[u8], at: usize) -> u32 {
        u32::from_le_bytes(self.little(bytes, at))
    }

    #[inline(always)]
    pub(crate) fn u64(self, bytes: &[u8], at: usize) -> u64 {
        u64::from_le_bytes(self.little(bytes, at))
    }
}

/// One record of a basic-mode log. Before version 3, `pid` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum BasicRecord {
    /// A call of `function` begins or ends.
    Call { action: Action, function: FunctionId, ticks: u64, cpu: u8, thread: u32, pid: u32 },
    /// An argument of the entry before it.
    Argument { function: FunctionId, value: u64, thread: u32, pid: u32 },
}

impl BasicRecord {
    /// Bytes in a record.
    pub const SIZE: usize = 32;

    /// Reads the record at the start of `bytes`.
    #[inline(always)]
    pub fn decode(bytes: &[u8], version: u16, order: ByteOrder) -> Result<Self, Fault> {
        let bytes: &[u8; Self::SIZE] = bytes.first_chunk().ok_or(Fault::CutRecord)?;
        let id = order.u32(bytes, 4);
        let function = FunctionId::new(id).ok_or(Fault::FunctionOutOfRange(id))?;
        let pid = |at| if version < FIRST_VERSION_WITH_PIDS { 0 } else { order.u32(bytes, at) };
        match u16::from_le_bytes(order.little(bytes, 0)) {
            CALL => {
                let (action, cpu, ticks) =
                    (Action::decode(bytes[3])?, bytes[2], order.u64(bytes, 8));
                let (thread, pid) = (order.u32(bytes, 16), pid(20));
                Ok(Self::Call { action, function, ticks, cpu, thread, pid })
            }
            ARGUMENT => {
                let (thread, pid, value) = (order.u32(bytes, 8), pid(12), order.u64(bytes, 16));
                Ok(Self::Argument { function, value, thread, pid })
            }
            other => Err(Fault::UnknownType(other)),
        }
    }

    /// The record as it stands in a little-endian log of version 3.
    #[inline(always)]
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
        match *self {
            Self::Call { action, function, ticks, cpu, thread, pid } => {
                put(0, &CALL.to_le_bytes());
                put(2, &[cpu, action as u8]);
                put(4, &function.get().to_le_bytes());
                put(8, &ticks.to_le_bytes());
                put(16, &thread.to_le_bytes());
                put(20, &pid.to_le_bytes());
            }
            Self::Argument { function, value, thread, pid } => {
                put(0, &ARGUMENT.to_le_bytes());
                put(4, &function.get().to_le_bytes());
                put(8, &thread.to_le_bytes());
                put(12, &pid.to_le_bytes());
                put(16, &value.to_le_bytes());
            }
        }
        bytes
    }
}
