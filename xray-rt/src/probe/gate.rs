//! The gate: one word that every patched sled reads, and that says whether anything is listening.
//!
//! The kernel zeroes its page in a forked child, however that is made. So a child finds the gate
//! shut and no arena, and never touches its parent's buffers or a lock that another thread held.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock};

use rustix::mm::{Advice, madvise};
use xray_buffers::{Arena, Clock, MAX_PAGE_SIZE};

use crate::error::Error;

/// The value of the gate: flags, under a number that rises with each change of sleds, recorders or
/// handlers. A thread that sees a new value takes the slow path once.
#[derive(Clone, Copy, PartialEq)]
pub struct Epoch(pub u64);

bitflags::bitflags! {
    impl Epoch: u64 {
        const RECORDING = 1;
        /// Sleds are being rewritten, so entries and exits may be missing.
        const REWRITING = 2;
        const HANDLERS = 4;
        /// This is a forked child that is to be recorded, and has yet to get buffers of its own.
        const NEW_CHILD = 8;
    }
}

impl Epoch {
    /// Nothing is listening.
    pub const SHUT: Self = Self(0);

    /// A new epoch with these `flags`.
    pub fn next(flags: Self) -> Self {
        const STEP: u64 = Epoch::all().0 + 1;
        // Not wiped, so that a child repeats no epoch that its thread has seen in the parent.
        static LAST: AtomicU64 = AtomicU64::new(0);
        let number = LAST.fetch_add(STEP, Relaxed) + STEP;
        if Self::REWRITING.contains(flags) { Self::SHUT } else { Self(number) | flags }
    }

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 != 0
    }

    /// Unlike `contains`, this takes no call in a debug build.
    #[inline(always)]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Whether the trampolines can do all that is needed by themselves.
    pub fn is_plain_recording(self) -> bool {
        self & Self::all() == Self::RECORDING
    }
}

/// All zeroes at first, so that the linker puts it in anonymous memory.
pub static GATE: Gate = Gate {
    wiped: WipedOnFork {
        epoch: AtomicU64::new(0),
        fast_clock: AtomicU8::new(0),
        uses_counter: AtomicBool::new(false),
        arena: RwLock::new(None),
        generation: AtomicU64::new(0),
        is_toggling: AtomicBool::new(false),
        is_child_settling: AtomicBool::new(false),
        is_child_settled: AtomicBool::new(false),
    },
    state_offset: AtomicUsize::new(0),
    state_key: AtomicU32::new(0),
};

#[repr(C)]
pub struct Gate {
    pub wiped: WipedOnFork,
    /// From the thread pointer to the address of a thread's state. In a shared library the distance can differ
    /// between threads, so this is 0 and `state_key` leads to the state. The loader's own TLS calls
    /// would not do: they can allocate, and before glibc 2.40 they overwrite vector registers.
    pub state_offset: AtomicUsize,
    pub state_key: AtomicU32,
}

/// Alone in its page.
#[repr(C, align(4096))]
pub struct WipedOnFork {
    pub epoch: AtomicU64,
    /// How the trampolines are to read the clock, or 0 if they must leave the record to Rust. It is
    /// only a hint: each thread still checks the epoch.
    pub fast_clock: AtomicU8,
    /// Whether the arena's clock is the CPU's counter.
    uses_counter: AtomicBool,
    /// Replaced only while nothing records, so a traced thread never needs to wait for it.
    arena: RwLock<Option<Arc<Arena>>>,
    /// See [`super::Generation`].
    pub(super) generation: AtomicU64,
    /// A thread has the right to change sleds and the epoch.
    pub is_toggling: AtomicBool,
    /// A thread has begun the work that [`Epoch::NEW_CHILD`] asks for.
    pub is_child_settling: AtomicBool,
    /// That work is done, or has been given up.
    pub is_child_settled: AtomicBool,
}

const _: () = assert!(align_of::<WipedOnFork>() >= MAX_PAGE_SIZE);

impl Gate {
    pub(super) fn wipe_on_fork(&'static self) -> Result<(), Error> {
        let page = std::ptr::from_ref(&self.wiped).cast_mut().cast();
        // SAFETY: the range is whole pages that hold nothing else. The call succeeds only for
        // anonymous memory, which shows that all zeroes is the value that they began with.
        unsafe { madvise(page, size_of::<WipedOnFork>(), Advice::LinuxWipeOnFork) }.map_err(
            Error::system(
                "keep forked children out of the buffers",
                "xray needs MADV_WIPEONFORK, which Linux has since 4.14",
            ),
        )
    }

    #[inline(always)]
    pub fn epoch(&self) -> Epoch {
        Epoch(self.wiped.epoch.load(Acquire))
    }

    pub fn set(&self, epoch: Epoch) {
        let clock = self.with_arena(|arena| arena.clock());
        self.wiped.uses_counter.store(clock.is_some_and(Clock::is_counter), Relaxed);
        let clock = clock.filter(|_| epoch.is_plain_recording());
        self.wiped.fast_clock.store(clock.map_or(0, |clock| clock.source() as u8), Relaxed);
        self.wiped.epoch.store(epoch.0, Release);
    }

    /// The time on the arena's clock, if something is recording.
    #[inline]
    pub(super) fn now(&self) -> Option<u64> {
        let is_recording = self.epoch().has(Epoch::RECORDING);
        is_recording.then(|| Clock::now_on(self.wiped.uses_counter.load(Relaxed)))
    }

    /// The arena of the running recorders. This never waits.
    pub fn arena(&self) -> Option<Arc<Arena>> {
        self.with_arena(Arc::clone)
    }

    /// Lends that arena to a traced thread, which must never be the last to hold it: the thread
    /// may be inside the allocator.
    pub fn with_arena<R>(&self, work: impl FnOnce(&Arc<Arena>) -> R) -> Option<R> {
        self.wiped.arena.try_read().ok()?.as_ref().map(work)
    }

    pub fn replace_arena(&self, arena: Option<Arc<Arena>>) -> Option<Arc<Arena>> {
        let mut current = self.wiped.arena.write().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut current, arena)
    }
}
