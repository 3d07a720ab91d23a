//! The threads of a log, each with the pieces of the file that hold its records.

use std::ops::Range;

/// A thread's index in [`crate::Log::threads`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadIndex(pub(crate) u32);

impl ThreadIndex {
    /// The index as a number.
    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0 as usize
    }
}

/// A thread of a traced program. An id that the system gave out twice makes two of these.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Thread {
    /// The system's id for it.
    pub id: u32,
    /// Its process, or 0 if the log does not say.
    pub pid: u32,
    /// Its last name, or nothing.
    pub name: String,
    /// The index of its log in [`crate::Log::sources`].
    pub source: usize,
    /// The time of its first record.
    pub start: u64,
    /// From when the log has its records. Where the first are missing, as in a snapshot, only the
    /// entries of the calls that were still open are earlier.
    pub covered_from: u64,
    /// The time of its last record.
    pub end: u64,
    /// Its entries and exits.
    pub function_records: u64,
    /// Its events, not counting notes.
    pub events: u64,
    /// Its first records are missing.
    pub(super) opens_with_gap: bool,
    pub(crate) pieces: Vec<Piece>,
}

impl Thread {
    pub(crate) fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.range.len() as u64).sum()
    }
}

/// A run of one thread's records, all of which are known to decode.
#[derive(Clone, Debug, Default)]
pub(crate) struct Piece {
    pub(crate) range: Range<usize>,
    /// The thread's running time before the first of them.
    pub(crate) time: u64,
    /// The most records that can be missing after the last of them.
    pub(crate) missing_after: u32,
}

impl Piece {
    /// A longer one is cut in two, since a thread can be shared out only between pieces.
    pub(crate) const LONG: usize = 1 << 18;

    /// For [`Piece::missing_after`]: there is no telling.
    pub(crate) const ANY_NUMBER: u32 = u32::MAX;
}
