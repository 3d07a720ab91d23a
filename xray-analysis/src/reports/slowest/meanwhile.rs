//! What the other threads were in during each slow call.
//!
//! Two things tell that. A thread that held things up was usually in one call for most of the time.
//! A thread that was busy made many, so it is looked at in a few instants, as a profiler would.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::ranking::Candidate;
use super::sightings::{CoveringCall, INSTANTS_PER_CALL, Sighting, Sightings};
use super::slow_call::{CallSite, Concurrent};
use crate::log::{FunctionIndex, ThreadIndex};
use crate::walk::{Call, Entry};

const KEPT_CALLERS: usize = 3;
/// The slow calls share this many listed threads, so that memory does not grow as their product.
const LISTED_THREADS: usize = 1 << 14;

/// When to look at the threads.
pub(super) struct Schedule<'a> {
    slowest: &'a [Candidate],
    /// The times of the instants of all slow calls, in order.
    times: Vec<u64>,
    /// For each slow call, the indexes of its instants in `times`.
    instants: Vec<[usize; INSTANTS_PER_CALL]>,
    /// The middle of each slow call, in order, with its index. A call that covers more than half of
    /// a slow call covers its middle.
    middles: Vec<(u64, usize)>,
    /// A call must be longer than this to cover half of any slow call.
    least_overlap: u64,
    listed_threads: usize,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(slowest: &'a [Candidate]) -> Self {
        let (mut all, mut middles) = (Vec::new(), Vec::new());
        for (index, slow) in slowest.iter().enumerate() {
            let length = slow.end - slow.start;
            let offset = |step| {
                u128::from(length) * (2 * step as u128 + 1) / (2 * INSTANTS_PER_CALL) as u128
            };
            all.extend(
                (0..INSTANTS_PER_CALL).map(|step| (slow.start + offset(step) as u64, index, step)),
            );
            middles.push((slow.start + length / 2, index));
        }
        all.sort_unstable();
        middles.sort_unstable();
        let mut instants = vec![[0; INSTANTS_PER_CALL]; slowest.len()];
        all.iter().enumerate().for_each(|(at, &(_, index, step))| instants[index][step] = at);
        let halves = slowest.iter().map(|slow| (slow.end - slow.start) / 2);
        Self {
            slowest,
            times: all.into_iter().map(|(time, ..)| time).collect(),
            instants,
            middles,
            least_overlap: halves.min().unwrap_or(u64::MAX),
            listed_threads: LISTED_THREADS / slowest.len().max(1),
        }
    }
}

/// Looks at one part of a thread after another.
pub(super) struct Lookout<'a> {
    schedule: &'a Schedule<'a>,
    /// The instants that the part has passed.
    passed: Range<usize>,
    /// Those of them whose innermost calls have not ended.
    untaken: Vec<Range<usize>>,
    /// The time of the next instant, and one more than that of the last untaken one.
    next_time: u64,
    untaken_time: u64,
    least_overlap: u64,
    /// For each instant, the function that the thread was in.
    innermost: Vec<Option<FunctionIndex>>,
    /// For each slow call, the deepest call of this part that covers more than half of it.
    covering: Vec<Option<Arc<CoveringCall>>>,
    has_seen_any: bool,
    sightings: Vec<Sightings>,
}

impl<'a> Lookout<'a> {
    pub(super) fn new(schedule: &'a Schedule<'a>) -> Self {
        Self {
            schedule,
            passed: 0..0,
            untaken: Vec::new(),
            next_time: 0,
            untaken_time: 0,
            least_overlap: schedule.least_overlap,
            innermost: vec![None; schedule.times.len()],
            covering: vec![None; schedule.slowest.len()],
            has_seen_any: false,
            sightings: vec![Sightings::new(schedule.listed_threads); schedule.slowest.len()],
        }
    }

    /// Starts on a part of a thread at this time.
    pub(super) fn begin(&mut self, start: u64) {
        let next = self.schedule.times.partition_point(|&time| time < start);
        self.untaken.clear();
        (self.passed, self.next_time, self.untaken_time) = (next..next, 0, 0);
    }

    /// False for nearly all of the calls that [`Lookout::see`] has no use for.
    #[inline(always)]
    pub(super) fn may_want(&self, call: &Call<'_>) -> bool {
        (call.end > self.next_time)
            | (call.start < self.untaken_time)
            | (call.end - call.start > self.least_overlap)
    }

    /// Gives a call that runs to `end` the instants that no call inside it has taken. It is `inside`
    /// the slow calls at some indexes, and so is not their "meanwhile".
    pub(super) fn sample(
        &mut self,
        call: &Entry<'_>,
        end: u64,
        inside: impl Iterator<Item = usize> + Clone,
    ) {
        let Schedule { times, instants, slowest, .. } = self.schedule;
        let next = self.passed.end + times[self.passed.end..].partition_point(|&time| time < end);
        self.untaken.extend(Some(self.passed.end..next).filter(|newly| !newly.is_empty()));
        self.passed.end = next;
        let first = times[..next].partition_point(|&time| time < call.start);
        while let Some(last) = self.untaken.pop_if(|last| last.end > first) {
            let taken = last.start.max(first)..last.end;
            self.innermost[taken.clone()].fill(Some(call.function));
            let own = inside
                .clone()
                .filter(|&index| slowest[index].span.is_some())
                .flat_map(|index| instants[index]);
            own.filter(|instant| taken.contains(instant))
                .for_each(|instant| self.innermost[instant] = None);
            self.untaken.extend(Some(last.start..first).filter(|earlier| !earlier.is_empty()));
            self.has_seen_any = true;
        }
        self.next_time = times.get(next).copied().unwrap_or(u64::MAX);
        self.untaken_time = self.untaken.last().map_or(0, |last| times[last.end - 1] + 1);
    }

    /// Takes in a call that has ended, or runs to `end`.
    #[inline(never)]
    pub(super) fn see(
        &mut self,
        call: &Call<'_>,
        end: u64,
        inside: impl Iterator<Item = usize> + Clone,
    ) {
        self.sample(call, end, inside.clone());
        if end - call.start <= self.least_overlap {
            return;
        }
        let (Schedule { middles, slowest, .. }, mut kept) = (self.schedule, None);
        let later = &middles[middles.partition_point(|middle| middle.0 < call.start)..];
        for &(_, index) in later.iter().take_while(|middle| middle.0 <= end) {
            let slow = &slowest[index];
            if self.covering[index].as_ref().is_none_or(|known| known.depth < call.depth)
                && slow.overlap(call.start, end) > (slow.end - slow.start) / 2
                && (slow.span.is_none() || inside.clone().all(|own| own != index))
            {
                let kept = kept.get_or_insert_with(|| {
                    let mut stack = CallSite::callers(call, KEPT_CALLERS);
                    stack.push(CallSite::of(call));
                    let (depth, start, stalled) = (call.depth, call.start, call.stalled());
                    Arc::new(CoveringCall { stack, depth, start, end, stalled })
                });
                (self.covering[index], self.has_seen_any) = (Some(Arc::clone(kept)), true);
            }
        }
    }

    /// Gives each slow call what this part of `thread` did during it.
    pub(super) fn end(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        if !std::mem::take(&mut self.has_seen_any) {
            return;
        }
        let Schedule { instants, slowest, .. } = self.schedule;
        for (index, (slow, instants)) in slowest.iter().zip(instants).enumerate() {
            let covering = self.covering[index].take();
            let is_sampled = || {
                let may_be = instants[0] < self.passed.end
                    && instants[INSTANTS_PER_CALL - 1] >= self.passed.start;
                may_be
                    && slow.end > slow.start
                    && instants.iter().any(|&at| self.innermost[at].is_some())
            };
            let is_its_own = slow.span.is_none() && slow.thread == Some(thread);
            if !is_its_own && (covering.is_some() || is_sampled()) {
                let coincidence = covering.as_ref().map_or(0.0, |call| call.coincidence(slow));
                // The bits of positive floats are in their order.
                let rank = (Reverse(coincidence.to_bits()), thread);
                let innermost = || instants.map(|at| self.innermost[at]);
                self.sightings[index].offer(rank, is_whole_thread, || Sighting {
                    rank,
                    covering,
                    innermost: innermost(),
                });
            }
        }
        self.innermost[self.passed.clone()].fill(None);
    }
}

/// For each slow call, its [`crate::SlowCall::meanwhile`] and the number of unlisted threads.
pub(super) fn by_call(mut lookouts: Vec<Lookout<'_>>) -> Vec<(Vec<Concurrent>, u64)> {
    let Some(Lookout { schedule, mut sightings, .. }) = lookouts.pop() else { return Vec::new() };
    for other in lookouts {
        sightings.iter_mut().zip(other.sightings).for_each(|(all, part)| all.merge(part));
    }
    sightings.into_iter().zip(schedule.slowest).map(|(seen, slow)| seen.finish(slow)).collect()
}
