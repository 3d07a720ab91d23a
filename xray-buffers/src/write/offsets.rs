//! Where assembly finds the fields of a [`Producer`], and of what they point to.

use std::mem::offset_of;

pub use super::chain::PREFETCH_BYTES;
use super::producer::Producer;
use crate::arena::layout::{Frame, FunctionState, WritePosition};

/// `u64`: the time of the last record.
pub const TIME: usize = offset_of!(Producer, chain.stamp.ticks);
/// `u16`: the CPU of the last record.
pub const CPU: usize = offset_of!(Producer, chain.stamp.cpu);
/// `u64`: the time from which the next record needs a sample of the use of the CPU.
pub const SAMPLE_DEADLINE: usize = offset_of!(Producer, sampler.deadline);
/// `i64`: each exit takes 1 away, and the one that makes it negative goes to Rust.
pub const EXITS_UNTIL_SAMPLE: usize = offset_of!(Producer, exits_until_sample);
/// `u64`: what to add to the clock.
pub const SKEW: usize = offset_of!(Producer, chain.skew);
/// `u64`: the ticks under which a call is taken back.
pub const THRESHOLD: usize = offset_of!(Producer, chain.short_counts.threshold);
/// Pointer: for each function id, a `u64` that counts the calls that were taken back.
pub const SHORT_COUNTS: usize = offset_of!(Producer, chain.short_counts.counters);
/// Pointer: for each function id, [`FUNCTION_SIZE`] bytes.
pub const FUNCTIONS: usize = offset_of!(Producer, functions);
/// Bytes in the state of a function.
pub const FUNCTION_SIZE: usize = size_of::<FunctionState>();
/// `u64` in the state of a function: 0 unless its calls are watched.
pub const FUNCTION_TIME_LIMIT: usize = offset_of!(FunctionState, time_limit);
/// `u64`: where the next word goes.
pub const POSITION: usize = offset_of!(Producer, chain.position);
/// `u64`: the first position that a trampoline must not write.
pub const LIMIT: usize = offset_of!(Producer, chain.limit);
/// Pointer: plus 8 times a position, the address of that word.
pub const ORIGIN: usize = offset_of!(Producer, chain.origin);
/// Pointer: what the thread publishes, which has the next four fields.
pub const WRITTEN: usize = offset_of!(Producer, chain.written);
/// `u64`: the position, stored after each record that is to stay.
pub const WRITTEN_COMMITTED: usize = offset_of!(WritePosition, committed);
/// `u64`: under a threshold, the position after an entry.
pub const WRITTEN_OFFERED: usize = offset_of!(WritePosition, offered);
/// `u64`: the number of entries that were taken back.
pub const WRITTEN_TAKEN_BACK: usize = offset_of!(WritePosition, taken_back);
/// `u64`: the number of records.
pub const WRITTEN_RECORDS: usize = offset_of!(WritePosition, records);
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
/// `u64` in a frame: the stack pointer at its entry.
pub const FRAME_STACK_POINTER: usize = offset_of!(Frame, stack_pointer);
/// Bytes in a frame.
pub const FRAME_SIZE: usize = size_of::<Frame>();
