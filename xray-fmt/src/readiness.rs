//! Why a future was polled, kept in an argument record after the poll's link.

use crate::Record;
use crate::record::field;

/// These go on from the types of [`crate::Argument`].
const MADE: u8 = 9;
const WOKEN: u8 = 10;

/// When a future became ready to be polled, and which thread made it so. What that thread was doing
/// at that time is in its own records, if it has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// The future was made, and this is its first poll. Otherwise it was woken.
    pub is_new: bool,
    /// The time. Of several wakes between two polls, it is that of the first.
    pub ticks: u64,
    /// The id of the thread.
    pub thread: u32,
}

impl Readiness {
    /// The record that holds it.
    #[inline(always)]
    pub fn to_record(self) -> Record<'static> {
        let tag = u64::from(if self.is_new { MADE } else { WOKEN }) | u64::from(self.thread) << 8;
        Record::CallArgument { value: self.ticks, tag: field(&tag.to_le_bytes(), 0) }
    }

    /// `None` for an argument record of any other type.
    #[inline(always)]
    pub fn from_fields(value: u64, tag: [u8; 7]) -> Option<Self> {
        let thread = u32::from_le_bytes(field(&tag, 1));
        matches!(tag[0], MADE | WOKEN).then_some(Self {
            is_new: tag[0] == MADE,
            ticks: value,
            thread,
        })
    }
}
