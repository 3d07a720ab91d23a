//! What the other threads were in during each slow call.
//!
//! Two things tell that. A thread that held things up was usually in one call for most of the time.
//! A thread that was busy made many, so it is looked at in a few instants, as a profiler would.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::ranking::Candidate;
use super::slow_call::{CallSite, Concurrent, LongCall};
use crate::log::{FunctionIndex, ThreadIndex};
use crate::walk::{Call, Entry};

const KEPT_CALLERS: usize = 3;
const INSTANTS_PER_CALL: u64 = 20;

/// The instants at which threads are looked at, in order, each with the index of its slow call.
pub(super) fn instants(slowest: &[Candidate]) -> Vec<(u64, usize)> {
    let mut instants = Vec::new();
    for (index, slow) in slowest.iter().enumerate().filter(|(_, slow)| slow.end > slow.start) {
        let middle = |step: u128| {
            u128::from(slow.end - slow.start) * (2 * step + 1) / u128::from(2 * INSTANTS_PER_CALL)
        };
        instants.extend(
            (0..u128::from(INSTANTS_PER_CALL))
                .map(|step| (slow.start + middle(step) as u64, index)),
        );
    }
    instants.sort_unstable();
    instants
}

/// By the slow call's index and the thread.
#[derive(Debug, Default)]
pub(super) struct Sightings {
    /// Several calls around each other can qualify, and the deepest is kept.
    long_calls: HashMap<(usize, ThreadIndex), (usize, LongCall)>,
    /// At how many instants each function was the innermost.
    innermost: HashMap<(usize, ThreadIndex, FunctionIndex), u64>,
}

pub(super) struct Lookout<'a> {
    slowest: &'a [Candidate],
    instants: &'a [(u64, usize)],
    /// A call must be longer than this to cover half of any slow call.
    least_overlap: u64,
    /// The index of the first instant that the thread has not passed.
    next: usize,
    /// Those that it has passed, and whose calls have not ended.
    passed: Vec<usize>,
    /// The time of the next instant, and one more than that of the last in `passed`.
    next_time: u64,
    passed_time: u64,
    pub(super) sightings: Sightings,
}

impl<'a> Lookout<'a> {
    pub(super) fn new(slowest: &'a [Candidate], instants: &'a [(u64, usize)]) -> Self {
        let least_overlap =
            slowest.iter().map(|slow| (slow.end - slow.start) / 2).min().unwrap_or(u64::MAX);
        let (next, passed, next_time, passed_time, sightings) = Default::default();
        Self { slowest, instants, least_overlap, next, passed, next_time, passed_time, sightings }
    }

    /// Starts on a part of a thread at this time.
    pub(super) fn begin(&mut self, start: u64) {
        self.next = self.instants.partition_point(|&(time, _)| time < start);
        self.passed.clear();
        (self.next_time, self.passed_time) = (0, 0);
    }

    /// False for nearly all of the calls that [`Lookout::see`] has no use for.
    #[inline(always)]
    pub(super) fn may_want(&self, call: &Call<'_>) -> bool {
        (call.end > self.next_time)
            | (call.start < self.passed_time)
            | (call.duration() > self.least_overlap)
    }

    /// Gives a call that runs to `end` the instants that no call inside it has taken. It
    /// `is_inside` the slow calls at some indexes.
    pub(super) fn sample(
        &mut self,
        call: &Entry<'_>,
        end: u64,
        is_inside: &impl Fn(usize) -> bool,
    ) {
        let instants = self.instants;
        while instants.get(self.next).is_some_and(|&(time, _)| time < end) {
            self.passed.push(self.next);
            self.next += 1;
        }
        while let Some(index) = self.passed.pop_if(|index| instants[*index].0 >= call.start) {
            let (_, index) = instants[index];
            if self.is_other(call, index, is_inside) {
                let key = (index, call.thread, call.function);
                *self.sightings.innermost.entry(key).or_default() += 1;
            }
        }
        self.next_time = instants.get(self.next).map_or(u64::MAX, |instant| instant.0);
        self.passed_time = self.passed.last().map_or(0, |&index| instants[index].0 + 1);
    }

    /// Whether `call` is other work than the slow call at `index`.
    fn is_other(&self, call: &Entry<'_>, index: usize, is_inside: &impl Fn(usize) -> bool) -> bool {
        let slow = &self.slowest[index];
        if slow.span.is_some() { !is_inside(index) } else { slow.thread != call.thread }
    }

    /// Takes in a call that has ended, or runs to `end`.
    #[inline(never)]
    pub(super) fn see(&mut self, call: &Call<'_>, end: u64, is_inside: &impl Fn(usize) -> bool) {
        self.sample(call, end, is_inside);
        if end - call.start <= self.least_overlap {
            return;
        }
        for (index, slow) in self.slowest.iter().enumerate() {
            let overlap = end.min(slow.end).saturating_sub(call.start.max(slow.start));
            let key = (index, call.thread);
            if overlap > (slow.end - slow.start) / 2
                && self.is_other(call, index, is_inside)
                && self.sightings.is_deepest(key, call.depth)
            {
                let mut stack = CallSite::callers(call, KEPT_CALLERS);
                stack.push(CallSite::of(call));
                let long_call = LongCall { stack, start: call.start, end, overlap };
                self.sightings.long_calls.insert(key, (call.depth, long_call));
            }
        }
    }
}

impl Sightings {
    fn is_deepest(&self, key: (usize, ThreadIndex), depth: usize) -> bool {
        self.long_calls.get(&key).is_none_or(|known| known.0 < depth)
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, seen) in other.long_calls {
            if self.is_deepest(key, seen.0) {
                self.long_calls.insert(key, seen);
            }
        }
        for (key, count) in other.innermost {
            *self.innermost.entry(key).or_default() += count;
        }
    }

    /// For each slow call, its [`crate::SlowCall::meanwhile`].
    pub(super) fn by_call(self, slowest: &[Candidate]) -> Vec<Vec<Concurrent>> {
        let mut threads = vec![BTreeMap::new(); slowest.len()];
        let new =
            |&thread: &ThreadIndex| Concurrent { thread, long_call: None, functions: Vec::new() };
        for ((index, thread), (_, long_call)) in self.long_calls {
            threads[index].entry(thread).or_insert_with_key(new).long_call = Some(long_call);
        }
        let mut counts: Vec<_> = self.innermost.into_iter().collect();
        counts.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        for ((index, thread, function), count) in counts {
            let share = count as f64 / INSTANTS_PER_CALL as f64;
            threads[index].entry(thread).or_insert_with_key(new).functions.push((function, share));
        }
        let mut by_call: Vec<Vec<_>> =
            threads.into_iter().map(|threads| threads.into_values().collect()).collect();
        for (slow, others) in slowest.iter().zip(&mut by_call) {
            let coincidence = |other: &Concurrent| {
                let both = |call: &LongCall| call.end.max(slow.end) - call.start.min(slow.start);
                other.long_call.as_ref().map_or(0.0, |call| call.overlap as f64 / both(call) as f64)
            };
            others.sort_by(|a, b| coincidence(b).total_cmp(&coincidence(a)));
        }
        by_call
    }
}
