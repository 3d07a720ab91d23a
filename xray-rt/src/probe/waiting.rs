//! The deadlines of async calls between their polls, when they are on no thread's stack.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use xray_buffers::{MAX_FUNCTIONS, Overdue};
use xray_fmt::FunctionId;

const CAPACITY: usize = 1 << 16;
const PROBES: usize = 32;
const ID_BITS: u32 = MAX_FUNCTIONS.count_ones();
/// Holds the place of a call that has been listed.
const LISTED: u64 = u64::MAX;

/// Each is 0, or a deadline without its low bits, packed with a function.
static DEADLINES: [AtomicU64; CAPACITY] = [const { AtomicU64::new(0) }; CAPACITY];
static TICKETS: AtomicUsize = AtomicUsize::new(0);

/// A place among the deadlines, given up on drop. It holds the index plus 1.
pub struct Ticket(NonZeroU32);

impl Ticket {
    /// `None` if there is no room. The call is then still checked when it ends.
    pub fn new(function: FunctionId, deadline: u64) -> Option<Self> {
        let entry = pack(deadline >> ID_BITS, function);
        let mut indexes = (0..PROBES).map(|_| TICKETS.fetch_add(1, Relaxed) % CAPACITY);
        let index = indexes
            .find(|&it| DEADLINES[it].compare_exchange(0, entry, Relaxed, Relaxed).is_ok())?;
        NonZeroU32::new(index as u32 + 1).map(Self)
    }
}

impl Drop for Ticket {
    #[cold]
    fn drop(&mut self) {
        DEADLINES[self.0.get() as usize - 1].store(0, Relaxed);
    }
}

/// The calls that passed their limit before the time `before`, and have not been listed.
pub fn overdue(before: u64) -> impl Iterator<Item = Overdue> {
    DEADLINES.iter().take(TICKETS.load(Relaxed)).filter_map(move |place| {
        let entry = place.load(Relaxed);
        let (deadline, function) =
            unpack(entry).map(|(high, function)| (high << ID_BITS, function))?;
        let is_new =
            deadline < before && place.compare_exchange(entry, LISTED, Relaxed, Relaxed).is_ok();
        is_new.then_some(Overdue { function, deadline })
    })
}

/// A number and a function in one word, which is not 0 and is ordered by the number.
pub fn pack(number: u64, function: FunctionId) -> u64 {
    number.min(u64::MAX >> ID_BITS) << ID_BITS | u64::from(function.get())
}

pub fn unpack(word: u64) -> Option<(u64, FunctionId)> {
    Some((word >> ID_BITS, FunctionId::new(word as u32 & MAX_FUNCTIONS as u32)?))
}
