//! The threads that were seen during one slow call, of which only the most telling are kept.

use std::cmp::Reverse;
use std::sync::Arc;

use super::ranking::Candidate;
use super::slow_call::{CallSite, Concurrent, LongCall};
use crate::log::{FunctionIndex, ThreadIndex};

pub(super) const INSTANTS_PER_CALL: usize = 20;

/// A call that covers more than half of some slow calls.
pub(super) struct CoveringCall {
    pub(super) stack: Vec<CallSite>,
    pub(super) depth: usize,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) stalled: u64,
}

impl CoveringCall {
    /// The part of the time of either call that is the time of both.
    pub(super) fn coincidence(&self, slow: &Candidate) -> f64 {
        let either = self.end.max(slow.end) - self.start.min(slow.start);
        slow.overlap(self.start, self.end) as f64 / either as f64
    }
}

/// Sorts the thread that best coincides with the slow call first.
type ThreadRank = (Reverse<u64>, ThreadIndex);

/// What a thread, or a part of one, did during the slow call.
#[derive(Clone)]
pub(super) struct Sighting {
    pub(super) rank: ThreadRank,
    pub(super) covering: Option<Arc<CoveringCall>>,
    pub(super) innermost: [Option<FunctionIndex>; INSTANTS_PER_CALL],
}

#[derive(Clone)]
pub(super) struct Sightings {
    most: usize,
    threads: Vec<Sighting>,
    /// Those of the few threads that are walked in parts, which cannot be ranked until all are in.
    parts: Vec<Sighting>,
    /// The best that has been left out.
    beaten: Option<ThreadRank>,
    unlisted: u64,
}

impl Sightings {
    pub(super) fn new(most: usize) -> Self {
        Self {
            most: most.max(1),
            threads: Vec::new(),
            parts: Vec::new(),
            beaten: None,
            unlisted: 0,
        }
    }

    #[inline]
    pub(super) fn offer(
        &mut self,
        rank: ThreadRank,
        is_whole_thread: bool,
        sighting: impl FnOnce() -> Sighting,
    ) {
        if !is_whole_thread {
            self.parts.push(sighting());
        } else if self.beaten.is_some_and(|beaten| rank > beaten) {
            self.unlisted += 1;
        } else {
            self.threads.push(sighting());
            if self.threads.len() >= 2 * self.most {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        if self.threads.len() > self.most {
            self.beaten =
                Some(self.threads.select_nth_unstable_by_key(self.most, |it| it.rank).1.rank);
            self.unlisted += self.threads.drain(self.most..).count() as u64;
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.threads.extend(other.threads);
        self.parts.extend(other.parts);
        self.unlisted += other.unlisted;
        self.trim();
    }

    /// The listed threads in their order, and the number of others.
    pub(super) fn finish(mut self, slow: &Candidate) -> (Vec<Concurrent>, u64) {
        self.parts
            .sort_by_key(|part| (part.rank.1, Reverse(part.covering.as_ref().map(|it| it.depth))));
        self.parts.dedup_by(|part, deepest| {
            let is_same = part.rank.1 == deepest.rank.1;
            for (all, seen) in deepest.innermost.iter_mut().zip(part.innermost).filter(|_| is_same)
            {
                *all = all.or(seen);
            }
            is_same
        });
        self.threads.append(&mut self.parts);
        self.trim();
        self.threads.sort_by_key(|seen| seen.rank);
        (self.threads.iter().map(|seen| seen.describe(slow)).collect(), self.unlisted)
    }
}

impl Sighting {
    fn describe(&self, slow: &Candidate) -> Concurrent {
        let long_call = self.covering.as_deref().map(
            |&CoveringCall { ref stack, start, end, stalled, .. }| {
                let (duration, overlap) = (end - start - stalled, slow.overlap(start, end));
                LongCall { stack: stack.clone(), start, end, duration, overlap }
            },
        );
        let mut seen = Vec::from_iter(self.innermost.into_iter().flatten());
        seen.sort_unstable();
        let share =
            |same: &[FunctionIndex]| (same[0], same.len() as f64 / INSTANTS_PER_CALL as f64);
        let mut functions = Vec::from_iter(seen.chunk_by(PartialEq::eq).map(share));
        functions.sort_by(|a, b| b.1.total_cmp(&a.1));
        Concurrent { thread: self.rank.1, long_call, functions }
    }
}
