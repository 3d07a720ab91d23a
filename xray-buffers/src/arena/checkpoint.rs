//! The words that open each block, so that reading can begin at any block.
//!
//! They say whose block it is and which calls were open when it began. That is how a call keeps
//! its true start and its arguments after the block with its entry has been reused.
//!
//! | words | content |
//! |---|---|
//! | 8 | [`Checkpoint`] |
//! | one for each listed call | The time of its entry |
//! | `entry_words` | For each listed call, its entry record and the records of its arguments |
//! | `count_words` | Notes of the short calls that were dropped during the block before |

use xray_fmt::{Action, FunctionId, Record};

use super::layout::MAX_DEPTH;
use crate::clock::Timestamp;

/// The most open calls that a checkpoint lists. They are the outermost.
pub(crate) const LISTED_DEPTH: usize = 1023;
/// The most words that their arguments take.
pub(crate) const ARGUMENT_WORDS: usize = 512;

/// Who writes a chain of blocks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Thread {
    /// Unlike the id, this is never given to another thread.
    pub serial: u64,
    pub id: u32,
    pub name: ThreadName,
}

/// As the kernel keeps it: cut to 15 bytes, then zeroes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ThreadName(pub [u8; 16]);

impl ThreadName {
    /// The calling thread's.
    pub fn current() -> Self {
        let mut name = [0; 16];
        // SAFETY: `PR_GET_NAME` writes 16 bytes at most.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        Self(name)
    }

    /// The name, without any character that the kernel cut in two.
    pub fn as_str(&self) -> &str {
        let text = self.0.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        text.split('\0').next().unwrap_or_default()
    }
}

pub(crate) struct Checkpoint {
    pub thread: Thread,
    /// Of the last record before the block.
    pub stamp: Timestamp,
    /// The position at which the slot's previous block ended, unless records are missing since.
    pub previous_end: u64,
    /// The number of open calls.
    pub depth: usize,
    pub entry_words: u32,
    pub count_words: u32,
}

/// What follows a [`Checkpoint`] in its block.
pub(crate) struct Block<'a> {
    entered: &'a [[u8; 8]],
    entries: &'a [u8],
    pub short_counts: &'a [[u8; 8]],
    /// The short counts, and then the block's own records.
    pub rest: &'a [[u8; 8]],
}

/// An open call that a checkpoint lists.
pub(crate) struct ListedCall<'a> {
    pub function: FunctionId,
    pub entered: u64,
    /// Their records.
    pub arguments: &'a [u8],
}

impl Checkpoint {
    pub const WORDS: usize = 8;

    pub fn encode(&self) -> [u64; Self::WORDS] {
        let Self { thread, stamp, previous_end, depth, entry_words, count_words } = *self;
        let name = u128::from_le_bytes(thread.name.0);
        let place = u64::from(thread.id) | u64::from(stamp.cpu) << 32;
        let sizes = u64::from(entry_words) | u64::from(count_words) << 32;
        let (name_low, name_high) = (name as u64, (name >> 64) as u64);
        [thread.serial, place, name_low, name_high, stamp.ticks, previous_end, depth as u64, sizes]
    }

    pub fn decode(block: &[[u8; 8]]) -> Option<(Self, Block<'_>)> {
        let (fixed, rest) = block.split_first_chunk::<{ Self::WORDS }>()?;
        let [serial, place, name_low, name_high, ticks, previous_end, depth, sizes] =
            fixed.map(u64::from_le_bytes);
        let name = ThreadName((u128::from(name_low) | u128::from(name_high) << 64).to_le_bytes());
        let checkpoint = Self {
            thread: Thread { serial, id: place as u32, name },
            stamp: Timestamp { ticks, cpu: (place >> 32) as u16 },
            previous_end,
            depth: Some(depth as usize).filter(|&depth| depth <= MAX_DEPTH)?,
            entry_words: sizes as u32,
            count_words: (sizes >> 32) as u32,
        };
        let (entered, rest) = rest.split_at_checked(checkpoint.depth.min(LISTED_DEPTH))?;
        let (entries, rest) = rest.split_at_checked(checkpoint.entry_words as usize)?;
        let short_counts = rest.get(..checkpoint.count_words as usize)?;
        Some((checkpoint, Block { entered, entries: entries.as_flattened(), short_counts, rest }))
    }
}

impl<'a> Block<'a> {
    /// From the outermost call inwards.
    pub fn calls(&self) -> impl Iterator<Item = ListedCall<'a>> {
        let mut entries = self.entries;
        self.entered.iter().map_while(move |&entered| {
            let (_, function, _) = Record::decode_function(entries)?;
            entries = &entries[Record::FUNCTION_SIZE..];
            let records = entries.chunks(Record::METADATA_SIZE);
            let count = records.map_while(Record::decode_argument).count();
            let arguments = entries.split_off(..count * Record::METADATA_SIZE)?;
            Some(ListedCall { function, entered: u64::from_le_bytes(entered), arguments })
        })
    }
}

/// The record of an entry, which `has_arguments` or not.
#[inline(always)]
pub(crate) fn entry_record(
    function: FunctionId,
    has_arguments: bool,
    delta: u32,
) -> Record<'static> {
    let action = if has_arguments { Action::EntryWithArguments } else { Action::Entry };
    Record::Function { action, function, delta }
}
