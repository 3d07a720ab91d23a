//! What the other threads were in during each slow call.
//!
//! Two things tell that. A thread that held things up was usually in one call for most of the time.
//! A thread that was busy made many, so it is looked at in a few instants, as a profiler would.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::ranking::Candidate;
use super::{CallSite, Concurrent, LongCall};
use crate::{Call, FunctionIndex, ThreadIndex};

const KEPT_CALLERS: usize = 3;
const INSTANTS_PER_CALL: u64 = 20;

/// The instants at which threads are looked at, in order, each with the place of its slow call.
pub(super) fn instants(slowest: &[Candidate]) -> Vec<(u64, usize)> {
    let mut instants = Vec::new();
    for (place, slow) in slowest.iter().enumerate().filter(|(_, slow)| slow.end > slow.start) {
        let middle = |step: u128| {
            u128::from(slow.end - slow.start) * (2 * step + 1) / u128::from(2 * INSTANTS_PER_CALL)
        };
        instants.extend(
            (0..u128::from(INSTANTS_PER_CALL))
                .map(|step| (slow.start + middle(step) as u64, place)),
        );
    }
    instants.sort_unstable();
    instants
}

/// Several calls around each other can qualify, and the deepest is kept.
#[derive(Debug, Default)]
pub(super) struct Sightings {
    /// By the slow call's place and the thread.
    long_calls: HashMap<(usize, ThreadIndex), (usize, LongCall)>,
    /// By the instant's index and the thread. It is `None` inside the slow call itself.
    innermost: HashMap<(u32, ThreadIndex), (u32, Option<FunctionIndex>)>,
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
        let (passed, sightings) = Default::default();
        Self {
            slowest,
            instants,
            least_overlap,
            next: 0,
            passed,
            next_time: 0,
            passed_time: 0,
            sightings,
        }
    }

    /// Starts on a part of a thread whose first record is at `start`.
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

    /// Takes in a call that runs to `end`, and `is_inside` the slow calls at some places.
    #[inline(never)]
    pub(super) fn see(&mut self, call: &Call<'_>, end: u64, is_inside: impl Fn(usize) -> bool) {
        let (slowest, instants) = (self.slowest, self.instants);
        let is_own = |place: usize| {
            if slowest[place].span.is_some() {
                is_inside(place)
            } else {
                slowest[place].thread == call.thread
            }
        };
        while instants.get(self.next).is_some_and(|&(time, _)| time < end) {
            self.passed.push(self.next);
            self.next += 1;
        }
        while let Some(index) = self.passed.pop_if(|index| instants[*index].0 >= call.start) {
            let function = (!is_own(instants[index].1)).then_some(call.function);
            self.sightings
                .add_innermost((index as u32, call.thread), (call.depth as u32, function));
        }
        self.next_time = instants.get(self.next).map_or(u64::MAX, |instant| instant.0);
        self.passed_time = self.passed.last().map_or(0, |&index| instants[index].0 + 1);

        if end - call.start <= self.least_overlap {
            return;
        }
        for (place, slow) in slowest.iter().enumerate() {
            let overlap = end.min(slow.end).saturating_sub(call.start.max(slow.start));
            let key = (place, call.thread);
            if overlap > (slow.end - slow.start) / 2
                && !is_own(place)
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

    fn add_innermost(&mut self, key: (u32, ThreadIndex), seen: (u32, Option<FunctionIndex>)) {
        self.innermost.entry(key).and_modify(|known| *known = seen.max(*known)).or_insert(seen);
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (key, seen) in other.long_calls {
            if self.is_deepest(key, seen.0) {
                self.long_calls.insert(key, seen);
            }
        }
        other.innermost.into_iter().for_each(|(key, seen)| self.add_innermost(key, seen));
    }

    /// For each slow call, its [`super::SlowCall::meanwhile`].
    pub(super) fn by_call(
        self,
        slowest: &[Candidate],
        instants: &[(u64, usize)],
    ) -> Vec<Vec<Concurrent>> {
        let mut threads = BTreeMap::<_, (Option<LongCall>, BTreeMap<FunctionIndex, u64>)>::new();
        for (key, (_, long_call)) in self.long_calls {
            threads.entry(key).or_default().0 = Some(long_call);
        }
        for ((index, thread), (_, function)) in self.innermost {
            if let Some(function) = function {
                let (_, counts) = threads.entry((instants[index as usize].1, thread)).or_default();
                *counts.entry(function).or_default() += 1;
            }
        }
        let mut by_call = vec![Vec::new(); slowest.len()];
        for ((place, thread), (long_call, counts)) in threads {
            let share = |(function, count)| (function, count as f64 / INSTANTS_PER_CALL as f64);
            let mut functions: Vec<_> = counts.into_iter().map(share).collect();
            functions.sort_by(|a, b| b.1.total_cmp(&a.1));
            by_call[place].push(Concurrent { thread, long_call, functions });
        }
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
