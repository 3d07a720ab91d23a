//! Bounds the time off the CPU of calls that ended before the sample that measured it.
//!
//! A sample covers up to a period of records, and does not say where among them the thread slept. A
//! call that ended there has no share of the [`StateSpan`], and would seem to have run throughout. But
//! it cannot have had more CPU time than the whole stretch, and it may have had all of the sleep.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::log::{Log, ThreadIndex};
use crate::walk::{StateSpan, StateTimes, ThreadState};

/// Threads do not note less time off the CPU than this, so a shorter call counts as running.
const SHORTEST_NANOS: u64 = 10_000;
/// How long calls are remembered: a few sampling periods.
const HORIZON_NANOS: u64 = 1_000_000;

/// Some time of one call, which is summed under `key`.
#[derive(Clone)]
struct EndedCall<K> {
    key: K,
    during: Range<u64>,
    time: u64,
}

/// A span off the CPU, of which only the length and the bounds are known.
struct Sleep {
    thread: ThreadIndex,
    bounds: Range<u64>,
    length: u64,
    is_preemption: bool,
}

/// Follows the parts of threads that one visitor is shown.
pub(crate) struct BriefSleeps<K> {
    shortest: u64,
    horizon: u64,
    part_start: u64,
    recent: VecDeque<EndedCall<K>>,
    /// The sleeps and calls at the edges of parts, which are matched once all parts are done.
    edge_sleeps: Vec<Sleep>,
    edge_calls: Vec<(ThreadIndex, EndedCall<K>)>,
    /// Time that was surely off the CPU, and as `unknown` the time that may have been.
    sums: BTreeMap<K, StateTimes>,
}

impl<K: Copy + Ord> BriefSleeps<K> {
    pub(crate) fn new(log: &Log) -> Self {
        let [shortest, horizon] = [SHORTEST_NANOS, HORIZON_NANOS].map(|it| log.clock().ticks(it));
        let shortest = if log.has_cpu_times() { shortest } else { u64::MAX };
        let (part_start, recent, edge_sleeps, edge_calls, sums) = Default::default();
        Self { shortest, horizon, part_start, recent, edge_sleeps, edge_calls, sums }
    }

    /// Whether a call's `time` is long enough for [`Self::add_call`].
    #[inline(always)]
    pub(crate) fn could_hold_one(&self, time: u64) -> bool {
        time >= self.shortest
    }

    /// Takes a call that has just ended. The times of one key's calls must not overlap.
    #[cold]
    pub(crate) fn add_call(&mut self, key: K, during: Range<u64>, time: u64) {
        let oldest = during.end.saturating_sub(self.horizon);
        while self.recent.pop_front_if(|call| call.during.end < oldest).is_some() {}
        self.recent.push_back(EndedCall { key, during, time });
    }

    pub(crate) fn add_span(&mut self, span: &StateSpan<'_>) {
        if matches!(span.state, ThreadState::Running | ThreadState::Unknown) {
            return;
        }
        let sleep = Sleep {
            thread: span.thread,
            bounds: span.bounds.clone(),
            length: span.during.end - span.during.start,
            is_preemption: span.state == ThreadState::Preempted,
        };
        if sleep.bounds.start < self.part_start {
            self.keep_recent(span.thread);
            self.edge_sleeps.push(sleep);
        } else if self.recent.back().is_some_and(|call| call.during.end > sleep.bounds.start) {
            sleep.share(self.recent.drain(..), self.horizon, &mut self.sums);
        }
    }

    pub(crate) fn begin_part(&mut self, time: u64) {
        self.part_start = time;
    }

    pub(crate) fn end_part(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        if is_whole_thread { self.recent.clear() } else { self.keep_recent(thread) }
    }

    fn keep_recent(&mut self, thread: ThreadIndex) {
        self.edge_calls.extend(self.recent.drain(..).map(|call| (thread, call)));
    }

    /// Takes in what another visitor found.
    pub(crate) fn merge(&mut self, other: Self) {
        self.edge_sleeps.extend(other.edge_sleeps);
        self.edge_calls.extend(other.edge_calls);
        other.sums.into_iter().for_each(|(key, sum)| *self.sums.entry(key).or_default() += sum);
    }

    /// For each key, the time that was surely off the CPU, and as `unknown` that which may have been.
    pub(crate) fn finish(mut self) -> BTreeMap<K, StateTimes> {
        self.edge_calls.sort_by_key(|&(thread, _)| thread);
        for sleep in &self.edge_sleeps {
            let first = self.edge_calls.partition_point(|&(thread, _)| thread < sleep.thread);
            let calls = self.edge_calls[first..].iter().take_while(|it| it.0 == sleep.thread);
            sleep.share(calls.map(|(_, call)| call.clone()), self.horizon, &mut self.sums);
        }
        self.sums
    }
}

impl Sleep {
    /// Adds to the `sums` of those `calls` that ended within its bounds.
    fn share<K: Copy + Ord>(
        &self,
        calls: impl Iterator<Item = EndedCall<K>>,
        horizon: u64,
        sums: &mut BTreeMap<K, StateTimes>,
    ) {
        let Range { start, end } = self.bounds;
        let ends = start.max(end.saturating_sub(horizon)).saturating_add(1)..=end;
        let mut inside = BTreeMap::<K, (u64, u64)>::new();
        for EndedCall { key, during, time } in calls.filter(|call| ends.contains(&call.during.end))
        {
            let (least, most) = inside.entry(key).or_default();
            *least = least.saturating_add(time.saturating_sub(start.saturating_sub(during.start)));
            *most = most.saturating_add(time.min(during.end - start));
        }
        let cpu = end.saturating_sub(start).saturating_sub(self.length);
        for (key, (least, most)) in inside {
            let most = most.min(self.length);
            let surely = least.saturating_sub(cpu).min(most);
            let (preempted, blocked) = if self.is_preemption { (surely, 0) } else { (0, surely) };
            *sums.entry(key).or_default() +=
                StateTimes { preempted, blocked, unknown: most - surely, page_faults: 0 };
        }
    }
}
