//! Where assembly finds the fields of a [`Producer`], and of what they point to.

use std::mem::offset_of;

pub use super::chain::PREFETCH_BYTES;
use super::producer::Producer;
use crate::arena::layout::{Frame, WritePosition};

/// `u64`: the time of the last record.
pub const TIME: usize = offset_of!(Producer, chain.stamp.ticks);
/// `u8`: the [`crate::arch::ClockSource`].
pub const CLOCK: usize = offset_of!(Producer, chain.clock);
/// `u64`: what to add to the clock.
pub const SKEW: usize = offset_of!(Producer, chain.skew);
/// `u64`: the ticks under which a call is taken back.
pub const THRESHOLD: usize = offset_of!(Producer, threshold);
/// Pointer: by function id, a `u64` that is 0 unless its calls are watched.
pub const LIMITS: usize = offset_of!(Producer, limits);
/// `u16`: the CPU of the last record.
pub const CPU: usize = offset_of!(Producer, chain.stamp.cpu);
/// `u64`: where the next word goes.
pub const POSITION: usize = offset_of!(Producer, chain.position);
/// `u64`: the first position that cannot be written.
pub const LIMIT: usize = offset_of!(Producer, chain.limit);
/// Pointer: plus 8 times a position, the address of that word.
pub const ORIGIN: usize = offset_of!(Producer, chain.origin);
/// Pointer: what the thread publishes.
pub const HEAD: usize = offset_of!(Producer, chain.head);
/// `u64` in the head: the position, stored after each whole record.
pub const HEAD_POSITION: usize = offset_of!(WritePosition, position);
/// `u64` in the head: under a threshold, the position after an entry.
pub const HEAD_TAIL: usize = offset_of!(WritePosition, tail);
/// `u64` in the head: the number of calls that were taken back.
pub const HEAD_SHORT_CALLS: usize = offset_of!(WritePosition, short_calls);
/// `u64` in the head: the number of records.
pub const HEAD_RECORDS: usize = offset_of!(WritePosition, records);
/// Pointer: the frame of the innermost open call. The stack grows upwards.
pub const TOP: usize = offset_of!(Producer, calls.top);
/// Pointer: the last frame that there is room for.
pub const LAST: usize = offset_of!(Producer, calls.last);
/// `u32` in a frame: the function's id, with higher bits set if its exit is not a plain one.
pub const FRAME_KEY: usize = offset_of!(Frame, key);
/// `u32` in a frame: the low half of the position of its entry.
pub const FRAME_POSITION: usize = offset_of!(Frame, position);
/// `u64` in a frame: the time of its entry.
pub const FRAME_ENTERED: usize = offset_of!(Frame, entered);
/// Bytes in a frame.
pub const FRAME_SIZE: usize = size_of::<Frame>();
