//! The records that nearly all of a log is made of, in each binary format.

use xray_fmt::{Action, BasicRecord, ByteOrder, FunctionId, Record};

/// An entry or an exit.
pub(super) struct FunctionRecord {
    pub(super) action: Action,
    pub(super) id: FunctionId,
    /// On the file's clock.
    pub(super) time: u64,
    /// Where the format has it in each record.
    pub(super) cpu: Option<u16>,
}

/// Each method reads the record at the start of `bytes` if it is of its kind, and returns the rest.
pub(super) trait Encoding: Copy {
    /// `time` is the thread's running time before the record.
    fn function(self, bytes: &[u8], time: u64) -> Option<(FunctionRecord, &[u8])>;

    /// An argument's value and tag.
    fn argument(self, bytes: &[u8]) -> Option<(u64, [u8; 7], &[u8])>;
}

#[derive(Clone, Copy)]
pub(super) struct Fdr;

impl Encoding for Fdr {
    #[inline(always)]
    fn function(self, bytes: &[u8], time: u64) -> Option<(FunctionRecord, &[u8])> {
        let (action, id, delta) = Record::decode_function(bytes)?;
        let time = time.wrapping_add(delta.into());
        Some((FunctionRecord { action, id, time, cpu: None }, &bytes[Record::FUNCTION_SIZE..]))
    }

    #[inline(always)]
    fn argument(self, bytes: &[u8]) -> Option<(u64, [u8; 7], &[u8])> {
        let (value, tag) = Record::decode_argument(bytes)?;
        Some((value, tag, &bytes[Record::METADATA_SIZE..]))
    }
}

/// Basic mode, with its version.
#[derive(Clone, Copy)]
pub(super) struct Basic(pub(super) u16, pub(super) ByteOrder);

impl Encoding for Basic {
    #[inline(always)]
    fn function(self, bytes: &[u8], _: u64) -> Option<(FunctionRecord, &[u8])> {
        let Ok(BasicRecord::Call { action, function: id, ticks: time, cpu, .. }) =
            BasicRecord::decode(bytes, self.0, self.1)
        else {
            return None;
        };
        let cpu = Some(cpu.into());
        Some((FunctionRecord { action, id, time, cpu }, &bytes[BasicRecord::SIZE..]))
    }

    #[inline(always)]
    fn argument(self, bytes: &[u8]) -> Option<(u64, [u8; 7], &[u8])> {
        let Ok(BasicRecord::Argument { value, .. }) = BasicRecord::decode(bytes, self.0, self.1)
        else {
            return None;
        };
        Some((value, [0; 7], &bytes[BasicRecord::SIZE..]))
    }
}
