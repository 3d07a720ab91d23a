//! Copies of the entries that threads have not committed.
//!
//! Under a threshold those are the innermost open calls, which the end of a log must show: one of
//! them may be where the program hangs or has crashed. Their thread can take them back at any
//! time, so they are copied at once and then checked, as with a sequence lock.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::reader::{Chunk, Pin};
use crate::arena::Arena;
use crate::arena::atomic::fence;

/// Room for 1,000 threads, each 64 calls deep.
const WORDS: usize = 1 << 16;

pub(crate) struct Uncommitted(Vec<[u8; 8]>);

impl Uncommitted {
    pub fn new() -> Self {
        Self(Vec::with_capacity(WORDS))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Copies the tail that follows `last`, the end of what is committed. A thread that has moved
    /// on meanwhile was not stuck, and gives nothing.
    pub fn copy(&mut self, arena: &Arena, last: &Pin) -> Range<usize> {
        let (head, start) = (&arena.layout().heads[last.slot], self.0.len());
        let short_calls = head.short_calls.load(Acquire);
        let words = head.tail.load(Acquire).saturating_sub(last.end()) as usize;
        let tail = last.rest_of_block(arena).get(..words).filter(|_| start + words <= WORDS);
        self.0.extend(tail.unwrap_or_default().iter().map(|word| word.load(Relaxed).to_le_bytes()));
        fence(Acquire);
        if head.short_calls.load(Relaxed) != short_calls
            || head.position.load(Relaxed) != last.end()
        {
            self.0.truncate(start);
        }
        start..self.0.len()
    }

    /// A copy, which began at `position`.
    pub fn chunk(&self, copy: Range<usize>, position: u64) -> Chunk<'_> {
        Chunk { start: position, words: &self.0[copy] }
    }
}
