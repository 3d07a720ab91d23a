//! The long calls and sleeps of all threads, among which a wait's culprit is sought.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use xray_fmt::AsyncCall;

use super::wait::{Wait, length, waits_for_a_thread};
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::walk::{Call, Callers, StateSpan, ThreadState};

/// Shorter calls and sleeps are no landmarks.
const LEAST_NANOS: u64 = 100_000;
/// The longest that a woken thread is taken to wait for a CPU.
pub(super) const LONGEST_LAG_NANOS: u64 = 10_000_000;
/// Of more endings or sleeps than this, the longest are kept.
const KEPT: usize = 1 << 14;

/// The end of a long call, or of a task.
#[derive(Clone, Debug)]
pub(super) struct LongCall {
    pub(super) thread: ThreadIndex,
    pub(super) function: FunctionIndex,
    pub(super) during: Range<u64>,
    pub(super) task: Option<AsyncCall>,
    /// Its thread was preempted just before its exit, as it is by a thread that it wakes.
    pub(super) may_be_late: bool,
}

#[derive(Default)]
pub(crate) struct Landmarks<'log> {
    /// The calls that ended during a slow call, in the order of their ends.
    pub(super) calls: Vec<LongCall>,
    /// The sleeps that did, by thread and then by time.
    sleeps: Vec<Wait<'log>>,
    /// The number of long calls in the whole log, by function and by the logarithm of their length.
    counts: HashMap<(FunctionIndex, u32), u64>,
    /// The functions in which each thread has slept.
    sleepers: HashSet<(ThreadIndex, FunctionIndex)>,
    /// The functions that a watcher saw asleep, and whether each look was at a wait for a thread.
    seen: HashSet<(FunctionIndex, bool)>,
    /// The time from the first poll of each thread to its last.
    pub(super) executors: HashMap<ThreadIndex, Range<u64>>,
}

impl<'log> Landmarks<'log> {
    pub(crate) fn of<'a>(surveyors: impl IntoIterator<Item = Surveyor<'a, 'log>>) -> Self {
        let mut all = Self::default();
        for Surveyor { found, .. } in surveyors {
            all.calls.extend(found.calls);
            all.sleeps.extend(found.sleeps);
            found
                .counts
                .into_iter()
                .for_each(|(key, add)| *all.counts.entry(key).or_default() += add);
            all.sleepers.extend(found.sleepers);
            all.seen.extend(found.seen);
            found.executors.into_iter().for_each(|(thread, polls)| all.add_polls(thread, polls));
            all.trim();
        }
        all.calls.sort_by_key(|call| call.during.end);
        all.sleeps.sort_by_key(|sleep| (sleep.thread, sleep.during.start));
        all
    }

    fn trim(&mut self) {
        self.calls
            .sort_by_key(|it| (Reverse(length(&it.during)), it.during.end, it.thread, it.function));
        self.calls.truncate(KEPT);
        self.sleeps.sort_by_key(Wait::rank);
        self.sleeps.truncate(KEPT);
    }

    fn add_polls(&mut self, thread: ThreadIndex, polls: Range<u64>) {
        let known = self.executors.entry(thread).or_insert(polls.clone());
        *known = known.start.min(polls.start)..known.end.max(polls.end);
    }

    /// The calls that ended in `range`.
    pub(super) fn ended_in(&self, range: Range<u64>) -> &[LongCall] {
        let later = &self.calls[self.calls.partition_point(|it| it.during.end < range.start)..];
        &later[..later.partition_point(|it| it.during.end < range.end)]
    }

    /// The sleeps of `thread` that began before `time`, the latest first.
    pub(super) fn sleeps_before(
        &self,
        thread: ThreadIndex,
        time: u64,
    ) -> impl Iterator<Item = &Wait<'log>> {
        let end = self.sleeps.partition_point(|it| (it.thread, it.during.start) < (thread, time));
        self.sleeps[..end].iter().rev().take_while(move |it| it.thread == thread)
    }

    /// How many calls of `function` end in a tick, of those about as long as `length` or longer.
    pub(super) fn rate(&self, log: &Log, function: FunctionIndex, length: u64) -> f64 {
        let lengths = (length / 2).max(1).ilog2()..u64::BITS;
        let calls: u64 = lengths.filter_map(|bits| self.counts.get(&(function, bits))).sum();
        calls.max(1) as f64 / log.clock().since_start(log.clock().end).max(1) as f64
    }

    pub(super) fn has_slept(&self, thread: ThreadIndex, function: FunctionIndex) -> bool {
        self.sleepers.contains(&(thread, function))
    }

    /// Whether sleeps in `function` wait for other threads, if a watcher's looks at it agree.
    pub(super) fn waits_for_threads(&self, function: FunctionIndex) -> Option<bool> {
        let [no, yes] = [false, true].map(|answer| self.seen.contains(&(function, answer)));
        (no != yes).then_some(yes)
    }
}

/// Collects landmarks during a pass over the log.
pub(crate) struct Surveyor<'a, 'log> {
    /// The times of the slow calls, in order and apart.
    windows: &'a [Range<u64>],
    least_length: u64,
    /// The end of the latest gap in which the thread was preempted.
    preempted_until: u64,
    /// The time of the polls in this part of the thread.
    polls: Option<Range<u64>>,
    found: Landmarks<'log>,
}

impl<'a, 'log> Surveyor<'a, 'log> {
    /// The windows for slow calls at these times.
    pub(crate) fn windows(log: &Log, calls: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let lag = log.clock().ticks(LONGEST_LAG_NANOS);
        let mut windows = Vec::from_iter(calls.map(|it| it.start..it.end.saturating_add(lag)));
        windows.sort_by_key(|window| window.start);
        windows.dedup_by(|next, window| {
            let do_meet = next.start <= window.end;
            window.end = if do_meet { window.end.max(next.end) } else { window.end };
            do_meet
        });
        windows
    }

    pub(crate) fn new(log: &Log, windows: &'a [Range<u64>]) -> Self {
        let least_length = log.clock().ticks(LEAST_NANOS).max(1);
        Self { windows, least_length, preempted_until: 0, polls: None, found: Landmarks::default() }
    }

    #[inline(always)]
    pub(crate) fn exit(&mut self, call: &Call<'_>) {
        if call.duration() >= self.least_length {
            self.add_call(call, call.start, None);
        }
        if let Some((task, number)) = call.poll() {
            self.polls.get_or_insert(call.start..call.end).end = call.end;
            let is_long = call.end.saturating_sub(task.started) >= self.least_length;
            if is_long && number > 0 && !call.is_tail_exit && call.readiness().is_some() {
                self.add_call(call, task.started, Some(task));
            }
        }
    }

    #[inline(never)]
    fn add_call(&mut self, call: &Call<'_>, start: u64, task: Option<AsyncCall>) {
        if call.cut.is_some() {
            return;
        }
        *self.found.counts.entry((call.function, (call.end - start).ilog2())).or_default() += 1;
        if self.is_in_window(call.end) {
            let (thread, function, during) = (call.thread, call.function, start..call.end);
            let may_be_late = self.preempted_until == call.end;
            self.found.calls.push(LongCall { thread, function, during, task, may_be_late });
            self.trim_if_full();
        }
    }

    pub(crate) fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
        if span.preemptions > 0 {
            self.preempted_until = span.bounds.end;
        }
        let Some(innermost) = callers.innermost() else { return };
        if let ThreadState::Blocked(Some(call)) = span.state {
            self.found.seen.insert((innermost.function, waits_for_a_thread(call)));
        }
        if let Some(sleep) =
            Wait::of_sleep(span, &innermost).filter(|it| it.length() >= self.least_length)
        {
            self.found.sleepers.insert((sleep.thread, sleep.function));
            if self.is_in_window(sleep.during.end) || self.is_in_window(sleep.latest_end()) {
                self.found.sleeps.push(sleep);
                self.trim_if_full();
            }
        }
    }

    pub(crate) fn end_part(&mut self, thread: ThreadIndex) {
        if let Some(polls) = self.polls.take() {
            self.found.add_polls(thread, polls);
        }
    }

    fn is_in_window(&self, time: u64) -> bool {
        let next = self.windows.partition_point(|window| window.end <= time);
        self.windows.get(next).is_some_and(|window| window.start <= time)
    }

    fn trim_if_full(&mut self) {
        if self.found.calls.len().max(self.found.sleeps.len()) >= KEPT + KEPT / 4 {
            self.found.trim();
        }
    }
}
