//! How far long work has got, for another thread to show.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How far the current pass over a log has got. Most reports take two or three.
#[derive(Debug, Default)]
pub struct ReadProgress {
    pass: AtomicU64,
    done: AtomicU64,
    total: AtomicU64,
}

impl ReadProgress {
    /// The number of the pass, from 1.
    pub fn pass(&self) -> u64 {
        self.pass.load(Relaxed)
    }

    /// The bytes that it has read, and those that it will have read at its end.
    pub fn bytes(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    pub(crate) fn begin_pass(&self, bytes: u64) {
        self.pass.fetch_add(1, Relaxed);
        self.done.store(0, Relaxed);
        self.total.store(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: usize) {
        self.done.fetch_add(bytes as u64, Relaxed);
    }
}
