//! The types in an arena. `xray record` maps it from another process, so they hold no pointer,
//! zeroes are a valid value of each, and [`VERSION`] must rise with any change.
//!
//! ```text
//!                  oldest                          newest
//!   ThreadSlot ──► Block ──next──► Block ──next──► Block
//!                  sealed          sealed          open, filled up to `WritePosition::committed`
//! ```
//!
//! A slot numbers its blocks without a gap, through all the threads that ever have it. A
//! *position* is a block's number times [`BLOCK_WORDS`] plus an offset, so positions only rise.

use xray_fmt::Loss;

use super::atomic::{AtomicU32, AtomicU64};
use crate::os::Zeroed;

/// `xray`, then the layout's number.
pub(crate) const VERSION: u64 = u64::from_le_bytes(*b"xray\x03\0\0\0");

/// The model checker needs all of it tiny.
const fn or_in_model(real: usize, in_model: usize) -> usize {
    if cfg!(all(test, loom)) { in_model } else { real }
}

/// Threads that can record at once.
pub const MAX_THREADS: usize = or_in_model(16_384, 2);
/// Streams and flight recorders that can share an arena.
pub const MAX_READERS: usize = or_in_model(16, 2);
/// The highest function id.
pub const MAX_FUNCTIONS: usize = (1 << 20) - 1;
/// Traced calls that can be open on one thread.
pub const MAX_DEPTH: usize = 1 << 20;
/// Async calls that can be listed as waiting between their polls.
pub(crate) const MAX_WAITING: usize = or_in_model(1 << 18, 1);
/// The arguments that are kept for each of them.
pub(crate) const WAITING_ARGUMENTS: usize = 9;

/// How often a thread measures its use of the CPU. Each time takes about a microsecond.
pub(crate) const SAMPLE_PERIOD_NANOS: u64 = 250_000;
/// The words of text in a sighting.
pub(crate) const SIGHTING_WORDS: usize = or_in_model(20, 1);
/// The latest times of throttling that are kept. There are at most 50 in a second.
pub(crate) const THROTTLINGS: usize = or_in_model(1024, 2);

/// Large enough that changing blocks costs a call about 1%, and small enough for 1,000 threads.
pub(crate) const BLOCK_WORDS: usize = or_in_model(4096, 16);
pub(crate) const BLOCK_BYTES: usize = BLOCK_WORDS * 8;
pub(crate) const BLOCKS: usize = or_in_model(1 << 16, 8);
pub(crate) const MIN_MEMORY: usize = or_in_model(16, 2) * BLOCK_BYTES;
pub(crate) const MAX_MEMORY: usize = BLOCKS * BLOCK_BYTES;
/// The frames that a thread has in the arena. They fill one page.
pub(crate) const FIRST_FRAMES: usize = or_in_model(4096 / size_of::<Frame>(), 1);

/// What holds for all threads.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct Header {
    pub version: AtomicU64,
    /// 1 if the clock is the CPU's counter, and 0 if it is the monotonic clock.
    pub uses_counter: AtomicU32,
    /// One more than the highest function id.
    pub function_count: AtomicU32,
    /// When the arena was made, in ticks and in nanoseconds since 1970.
    pub made: [AtomicU64; 2],
    /// Slots from this one on have never been used.
    pub slots_used: AtomicU32,
    pub live_threads: AtomicU32,
    /// Threads that have ended and still have blocks.
    pub ended_threads: AtomicU32,
    /// Numbers the starts and ends of threads, in the order in which they happen.
    pub serials: AtomicU64,
    /// Blocks that are in a chain, or on their way to one.
    pub blocks_held: AtomicU32,
    /// Blocks from this one on have never been used.
    pub blocks_used: AtomicU32,
    /// A stack of free blocks, linked through [`BlockHeader::next`].
    pub free: AtomicU64,
    /// Entries for waiting calls from this one on have never been used.
    pub waiting_used: AtomicU32,
    /// Counts the readers that have joined. Threads begin a new block for each.
    pub readers_joined: AtomicU64,
    pub readers: [ReaderSlot; MAX_READERS],
    /// Times that the clock of a thread has jumped back.
    pub clock_steps: AtomicU64,
    /// Times that the program has unpatched sleds.
    pub pauses: AtomicU64,
    /// Times that a [`Drops`] has changed.
    pub drop_changes: AtomicU64,
    /// Polls after which their call could not be listed as waiting.
    pub unlisted_waits: AtomicU64,
    /// [`SAMPLE_PERIOD_NANOS`] in ticks.
    pub sample_period: AtomicU64,
    /// Threads that the system has not let measure their use of the CPU.
    pub unsampled_threads: AtomicU64,
    /// When a watcher last went through the threads.
    pub last_watched: AtomicU64,
    /// Records that threads could not write.
    pub losses: [AtomicU64; Loss::ALL.len()],
    pub quota: Quota,
}

/// What watchers have read of the cgroup's CPU quota.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct Quota {
    pub read_at: AtomicU64,
    pub next_reading: AtomicU64,
    /// The nanoseconds of throttling that the cgroup had had then.
    pub total: AtomicU64,
    /// How many times the total has risen.
    pub count: AtomicU64,
    /// A ring of those rises: the ticks at the start and the end, and the nanoseconds.
    pub throttlings: [[AtomicU64; 3]; THROTTLINGS],
}

/// What watchers know of one thread.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C, align(64))]
pub(crate) struct SightingSlot {
    /// A count of the thread's records, and since when that has not changed.
    pub progress: AtomicU64,
    pub silent_since: AtomicU64,
    pub next_look: AtomicU64,
    /// The time of the latest look, and what was seen.
    pub ticks: AtomicU64,
    pub text: [AtomicU64; SIGHTING_WORDS],
}

/// What threads need to know of one function.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct FunctionState {
    /// The ticks after which a call counts as slow, or 0.
    pub time_limit: AtomicU64,
    /// The epoch since which it has been patched without a break, or [`Self::UNPATCHED`] plus the
    /// epoch since which it has not, or 0.
    pub patched_since: AtomicU64,
}

impl FunctionState {
    pub const UNPATCHED: u64 = 1 << 63;
}

/// The latest two spans of time during which the budget had a function unpatched.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct Drops {
    /// The time of the latest change, or 0 if the function has never been dropped.
    pub changed: AtomicU64,
    /// The start and the end of each, the latest first. An end of 0 is yet to come.
    pub spans: [[AtomicU64; 2]; 2],
}

/// What one reader asks of the threads.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct ReaderSlot {
    pub mode: AtomicU32,
    /// The most blocks to have in chains.
    pub capacity: AtomicU32,
    /// Blocks to keep, even when no reader waits for them.
    pub history: AtomicU32,
    /// Ticks under which the reader does not need a call.
    pub threshold: AtomicU64,
    /// Rises as the reader gets on, so that waiting threads can tell slow from stalled.
    pub progress: AtomicU32,
}

/// Values of [`ReaderSlot::mode`].
pub(crate) mod mode {
    pub const VACANT: u32 = 0;
    /// The reader takes what it finds.
    pub const LOSSY: u32 = 1;
    /// Threads wait rather than reuse a block that the reader has not read.
    pub const LOSSLESS: u32 = 2;
}

/// One thread's place in the arena. Apart from `written`, it changes once a block at most.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C, align(64))]
pub(crate) struct ThreadSlot {
    /// [`Self::FREE`], [`Self::LIVE`], or the serial of the thread's end.
    pub state: AtomicU64,
    /// The serial of the thread's start.
    pub started: AtomicU64,
    /// The [`BlockLink`] to the first block. Whoever moves it on takes that block out of the chain.
    pub oldest: AtomicU64,
    /// Blocks numbered below this are sealed: they and their [`BlockHeader`] do not change.
    pub sealed: AtomicU64,
    /// The epoch up to which the thread has applied toggles to its open calls.
    pub epoch: AtomicU64,
    /// The threshold that the thread applies, in ticks. Unless it is 0, the thread has counters.
    pub threshold: AtomicU64,
    pub thread_id: AtomicU32,
    /// For each lossless reader, the position before which it needs nothing more.
    pub cursors: [AtomicU64; MAX_READERS],
    pub written: WritePosition,
}

impl ThreadSlot {
    pub const FREE: u64 = 0;
    pub const LIVE: u64 = u64::MAX;
}

/// What a thread changes with each record, on a cache line of its own.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C, align(64))]
pub(crate) struct WritePosition {
    /// The end of the last record that is there to stay.
    pub committed: AtomicU64,
    /// Under a threshold, the end of the entries after `committed`, which are taken back if their
    /// calls turn out short.
    pub offered: AtomicU64,
    /// Entries, exits and events written, by all the threads that have had the slot.
    pub records: AtomicU64,
    /// Entries that they have taken back. This rises before their words are written again.
    pub taken_back: AtomicU64,
    /// How many of those were polls that did not end their call.
    pub polls_taken_back: AtomicU64,
    /// When the first of the open calls passes its time limit, or 0.
    pub deadline: AtomicU64,
    pub deadline_function: AtomicU32,
    /// Deadlines up to this one have been reported. The watchdog writes this field.
    pub reported: AtomicU64,
}

/// What is known of a block from outside.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C)]
pub(crate) struct BlockHeader {
    /// One for its chain, and one for each reader that has pinned it. It is reused only at 0.
    pub holders: AtomicU32,
    /// Once sealed: the index of the thread's next block, or [`BlockLink::NO_BLOCK`].
    pub next: AtomicU32,
    /// Once sealed: how many words are filled.
    pub words: AtomicU32,
    /// How many words can be written without a page fault.
    pub resident: AtomicU32,
}

impl BlockHeader {
    /// A value of `resident`: all of the block is, and its thread has yet to count those faults.
    pub const JUST_POPULATED: u32 = u32::MAX;
}

/// An open call.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Frame {
    /// The function's id. Flags above the id make a plain comparison with an id fail.
    pub key: AtomicU32,
    /// The low half of the position of its entry, or of that entry's copy in the latest checkpoint.
    pub position: AtomicU32,
    pub entered: AtomicU64,
    /// The stack pointer at its entry, or a higher address.
    pub stack_pointer: AtomicU64,
}

/// An async call between two polls, when it is on no thread's stack.
#[cfg_attr(all(test, loom), derive(Default))]
#[repr(C, align(64))]
pub(crate) struct WaitingCall {
    /// [`Self::FREE`], [`Self::BEING_WRITTEN`], or the time of the call's first poll.
    pub started: AtomicU64,
    /// The epoch of its latest poll. If its function has been unpatched since, it may have ended.
    pub epoch: AtomicU64,
    /// The start of the async call that first polled it, or 0.
    pub parent_started: AtomicU64,
    pub parent_origin: AtomicU32,
    pub origin: AtomicU32,
    pub function: AtomicU32,
    /// The number of its next poll, plus [`Self::JOINED`].
    pub next_poll: AtomicU32,
    /// 1 once a watchdog has listed it as overdue.
    pub is_reported: AtomicU32,
    pub argument_words: AtomicU32,
    /// The records of its arguments.
    pub arguments: [AtomicU64; 2 * WAITING_ARGUMENTS],
}

impl WaitingCall {
    pub const FREE: u64 = 0;
    pub const BEING_WRITTEN: u64 = 1;
    /// The call had been polled before recording began.
    pub const JOINED: u32 = 1 << 16;
}

macro_rules! zeroed {
    ($($type:ty),*) => {$(
        // SAFETY: it is made only of atomic integers.
        unsafe impl Zeroed for $type {}
    )*};
}

zeroed!(
    AtomicU64,
    Header,
    FunctionState,
    Drops,
    ThreadSlot,
    BlockHeader,
    Frame,
    WaitingCall,
    SightingSlot
);

/// A block's number in its slot and its index in the pool, in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BlockLink(pub u64);

impl BlockLink {
    const INDEX_BITS: u32 = 17;
    pub const NO_BLOCK: u32 = (1 << Self::INDEX_BITS) - 1;

    pub fn new(number: u64, index: u32) -> Self {
        Self(number << Self::INDEX_BITS | u64::from(index & Self::NO_BLOCK))
    }

    pub fn number(self) -> u64 {
        self.0 >> Self::INDEX_BITS
    }

    pub fn index(self) -> u32 {
        self.0 as u32 & Self::NO_BLOCK
    }

    /// The position of the block's first word.
    pub fn start(self) -> u64 {
        self.number() * BLOCK_WORDS as u64
    }
}

const _: () = assert!(BLOCKS < BlockLink::NO_BLOCK as usize && 2 * MAX_THREADS < BLOCKS);
