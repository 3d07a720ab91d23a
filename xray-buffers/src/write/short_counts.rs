//! A thread's counts, by function, of the calls that a threshold has dropped.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::{FunctionId, Note};

use crate::arena::Arena;
use crate::arena::atomic::AtomicU64;

/// So many pairs always fit in a note of 256 bytes.
const PAIRS: usize = 7;

#[repr(C)]
pub(crate) struct ShortCounts {
    /// The ticks under which a call is dropped, or 0.
    pub threshold: u64,
    /// Under a threshold, a counter in the arena for each function id.
    pub counters: *const AtomicU64,
    len: usize,
    /// Where the search for counts goes on, so that each function gets its turn.
    next: usize,
}

impl ShortCounts {
    pub const NONE: Self = Self { threshold: 0, counters: std::ptr::null(), len: 0, next: 0 };

    /// For the thread in `slot`. Without memory for the counters, it drops no calls.
    ///
    /// # Safety
    ///
    /// `arena` must outlive the result.
    pub unsafe fn new(arena: &Arena, slot: usize, threshold: u64) -> Self {
        match (threshold != 0).then(|| arena.parts.short_calls.provide(slot)).flatten() {
            Some(row) => Self { threshold, counters: row.as_ptr(), len: row.len(), next: 0 },
            None => Self::NONE,
        }
    }

    fn counters(&self) -> &[AtomicU64] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: under a threshold this is a row of the arena that `new` was given.
        unsafe { std::slice::from_raw_parts(self.counters, self.len) }
    }

    pub fn count(&self, function: FunctionId) {
        if let Some(counter) = self.counters().get(function.get() as usize) {
            counter.store(counter.load(Relaxed) + 1, Relaxed);
        }
    }

    /// Resets as many counts as fit in one note, and returns that note. `None` if all are 0.
    pub fn take_some(&mut self) -> Option<impl Display + use<>> {
        let (mut pairs, counters) = ([(0, 0); PAIRS], self.counters());
        let ids = (self.next..counters.len()).chain(0..self.next);
        let counted = ids.filter(|&id| counters[id].load(Relaxed) != 0);
        for (pair, id) in pairs.iter_mut().zip(counted) {
            *pair = (id as u32, counters[id].load(Relaxed));
            counters[id].store(0, Relaxed);
        }
        self.next = pairs.iter().rfind(|pair| pair.1 != 0)?.0 as usize;
        let threshold = self.threshold;
        Some(fmt::from_fn(move |f| short_note(threshold, &pairs).fmt(f)))
    }
}

/// The note for these pairs of a function's id and its count. Counts of 0 are left out.
pub(crate) fn short_note(threshold: u64, pairs: &[(u32, u64)]) -> impl Display {
    fmt::from_fn(move |f| {
        Note::Short { threshold, counts: "" }.fmt(f)?;
        let mut pairs = pairs
            .iter()
            .filter(|pair| pair.1 != 0)
            .zip(std::iter::once("").chain(std::iter::repeat(" ")));
        pairs.try_for_each(|((id, count), space)| write!(f, "{space}{id}:{count}"))
    })
}
