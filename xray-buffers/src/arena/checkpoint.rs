//! The words that open each block, so that reading can begin at any of them.
//!
//! They say whose block it is and which calls were open when it began. That is how a call keeps
//! its true start after the block with its entry has been reused.

use xray_fmt::FunctionId;

use super::layout::{MAX_DEPTH, SHALLOW_DEPTH};
use crate::clock::Timestamp;

/// Who writes a chain of blocks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Thread {
    /// Unlike the id, this is never given to another thread.
    pub serial: u64,
    pub id: u32,
    /// As the kernel keeps it: cut to 15 bytes, then zeroes.
    pub name: [u8; 16],
}

impl Thread {
    pub fn current(serial: u64) -> Self {
        let mut name = [0; 16];
        // SAFETY: `PR_GET_NAME` writes 16 bytes at most.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        Self { serial, id: rustix::thread::gettid().as_raw_pid() as u32, name }
    }

    /// The name, without any character that the kernel cut in two.
    pub fn name(&self) -> &str {
        let text = self.name.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        text.split('\0').next().unwrap_or_default()
    }
}

/// An open call, as readers know it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OpenCall {
    /// `None` for a call too deep to be in the checkpoint where reading began.
    pub function: Option<FunctionId>,
    pub entered: u64,
}

pub(crate) struct Checkpoint {
    pub thread: Thread,
    /// Of the last record before the block.
    pub stamp: Timestamp,
    /// The position at which the slot's previous block ended.
    pub previous_end: u64,
    /// The number of open calls. The outermost [`SHALLOW_DEPTH`] follow, as id and entry time.
    pub depth: usize,
}

impl Checkpoint {
    const FIXED_WORDS: usize = 7;

    pub fn encode(&self) -> [u64; Self::FIXED_WORDS] {
        let Self { thread, stamp, previous_end, depth } = *self;
        let name = u128::from_le_bytes(thread.name);
        let place = u64::from(thread.id) | u64::from(stamp.cpu) << 32;
        let (name_low, name_high) = (name as u64, (name >> 64) as u64);
        [thread.serial, place, name_low, name_high, stamp.ticks, previous_end, depth as u64]
    }

    /// Splits a block into its checkpoint, its open calls and its records.
    pub fn decode(
        block: &[[u8; 8]],
    ) -> Option<(Self, impl Iterator<Item = OpenCall> + Clone, &[[u8; 8]])> {
        let (fixed, rest) = block.split_first_chunk::<{ Self::FIXED_WORDS }>()?;
        let [serial, place, name_low, name_high, ticks, previous_end, depth] =
            fixed.map(u64::from_le_bytes);
        let name = (u128::from(name_low) | u128::from(name_high) << 64).to_le_bytes();
        let depth = Some(depth as usize).filter(|&depth| depth <= MAX_DEPTH)?;
        let (frames, records) = rest.split_at_checked(2 * depth.min(SHALLOW_DEPTH))?;
        let calls = frames.as_chunks().0.iter().map(|&[id, entered]| OpenCall {
            function: FunctionId::new(u64::from_le_bytes(id) as u32),
            entered: u64::from_le_bytes(entered),
        });
        let checkpoint = Self {
            thread: Thread { serial, id: place as u32, name },
            stamp: Timestamp { ticks, cpu: (place >> 32) as u16 },
            previous_end,
            depth,
        };
        Some((checkpoint, calls, records))
    }
}
