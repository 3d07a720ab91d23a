//! What one thread or task did in a stretch of time, read from just that part of the log.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use xray_fmt::{AsyncCall, Cut, POLLS_SUFFIX};

use super::cause::CauseKind;
use super::wait::{PendingCallee, Poll, Wait, overlap};
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::walk::{Call, Callers, Entry, StateSpan, SystemCall, ThreadState, Visitor};

/// The outermost traced async call of a task.
pub(super) type Task = (FunctionIndex, AsyncCall);

pub(super) type Doing<'log> = (CauseKind, Option<SystemCall<'log>>);

#[derive(Default)]
pub(super) struct Activity<'log> {
    functions: HashMap<FunctionIndex, InFunction>,
    /// The time that was not spent running, by the innermost function if there was one.
    states: HashMap<(Option<FunctionIndex>, Doing<'log>), u64>,
    /// The time inside traced calls, and the most of it in one call.
    pub(super) traced: u64,
    pub(super) longest_call: u64,
    pub(super) longest_wait: Option<Wait<'log>>,
    /// The end of the last stretch in which the thread slept for lack of work.
    pub(super) idle_until: u64,
    /// The part of `traced` in which it slept so.
    pub(super) idle_in_calls: u64,
}

#[derive(Clone, Copy, Default)]
struct InFunction {
    /// With its callees.
    time: u64,
    depth: usize,
    /// Its open calls. Only the outermost counts.
    open: u32,
    /// The thread with the longest stay in it.
    longest: Option<(u64, ThreadIndex)>,
}

impl<'log> Activity<'log> {
    fn add_time(&mut self, function: FunctionIndex, add: InFunction) {
        let known = self.functions.entry(function).or_default();
        known.time = known.time.saturating_add(add.time);
        (known.depth, known.longest) = (known.depth.max(add.depth), known.longest.max(add.longest));
    }

    fn add_state(&mut self, key: (Option<FunctionIndex>, Doing<'log>), time: u64) {
        let sum = self.states.entry(key).or_default();
        *sum = sum.saturating_add(time);
    }

    fn offer_wait(&mut self, wait: Option<Wait<'log>>) {
        self.longest_wait = self.longest_wait.take().into_iter().chain(wait).min_by_key(Wait::rank);
    }

    /// Takes in a wait between two polls of `task`.
    pub(super) fn add_wait(&mut self, task: FunctionIndex, wait: Wait<'log>) {
        let time = wait.length();
        let stay = InFunction { time, depth: 0, open: 0, longest: Some((time, wait.thread)) };
        self.add_time(task, stay);
        if wait.function != task {
            self.add_time(wait.function, InFunction { depth: usize::MAX, ..stay });
        }
        self.traced = self.traced.saturating_add(time);
        self.add_state((Some(wait.function), (wait.kind(), None)), time);
        self.offer_wait(Some(wait));
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.functions.into_iter().for_each(|(function, add)| self.add_time(function, add));
        other.states.into_iter().for_each(|(key, time)| self.add_state(key, time));
        self.traced = self.traced.saturating_add(other.traced);
        self.offer_wait(other.longest_wait);
    }

    /// The innermost function that has most of the traced time, or else the one with the most; with
    /// its thread, and what that was mostly doing.
    pub(super) fn main_function(&self) -> Option<(FunctionIndex, ThreadIndex, Doing<'log>)> {
        let all = || self.functions.iter().filter(|(_, it)| it.time > 0);
        let majority = all().filter(|(_, it)| it.time > self.traced / 2);
        let (&function, stay) = majority
            .min_by_key(|&(function, it)| (it.time, Reverse(it.depth), function))
            .or_else(|| all().max_by_key(|&(function, it)| (it.time, it.depth, function)))?;
        let doing = self.main_state(|inside| inside.is_some(), self.traced);
        Some((function, stay.longest?.1, doing))
    }

    /// What the thread was mostly doing in the `time` that it spent outside traced calls.
    pub(super) fn untraced_state(&self, time: u64) -> Doing<'log> {
        self.main_state(|inside| inside.is_none(), time)
    }

    fn main_state(&self, counts: impl Fn(Option<FunctionIndex>) -> bool, time: u64) -> Doing<'log> {
        let states = || self.states.iter().filter(|(key, _)| counts(key.0));
        let running = states().fold(time, |left, (_, &time)| left.saturating_sub(time));
        let of_kind = |kind| states().filter(move |(key, _)| key.1.0 == kind);
        let sum = |kind| of_kind(kind).fold(0u64, |sum, (_, &time)| sum.saturating_add(time));
        let kinds = [
            CauseKind::Preempted,
            CauseKind::Blocked,
            CauseKind::Waiting,
            CauseKind::Ready,
            CauseKind::Unknown,
        ];
        let sums =
            kinds.map(|kind| (sum(kind), kind)).into_iter().chain([(running, CauseKind::Cpu)]);
        let kind = sums.max().map_or(CauseKind::Unknown, |most| most.1);
        of_kind(kind).max_by_key(|&(key, time)| (time, key)).map_or((kind, None), |(key, _)| key.1)
    }
}

/// Whether an executor or a pool that has no work sleeps in this way.
pub(super) fn is_idle_sleep((kind, call): Doing<'_>) -> bool {
    let is_parking = |name: &str| {
        ["futex", "epoll_", "poll", "ppoll", "select", "pselect", "io_uring"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    kind == CauseKind::Blocked && call.is_none_or(|call| is_parking(call.name))
}

/// Whether a call of `function` may be an executor's or a pool's own code. The compiler's sleds are
/// in that code too, so only a poll or a function that the user chose shows that the thread has work.
fn may_be_executors(log: &Log, function: FunctionIndex) -> bool {
    let function = log.function(function);
    function.is_compiled && !function.identity().name.ends_with(POLLS_SUFFIX)
}

/// Which calls of a thread an [`Excerpt`] takes in.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// All but these, given by their numbers, outermost first. They run an executor's loop.
    Outside(&'a [u64]),
    /// The polls of this task, and the calls inside them.
    Task(Task),
}

/// Reads the [`Activity`] of one thread.
pub(super) struct Excerpt<'a, 'log> {
    log: &'log Log,
    range: Range<u64>,
    scope: Scope<'a>,
    /// A shorter sleep does not count as idle.
    least_idle: u64,
    /// How many more calls it may read.
    pub(super) allowance: u64,
    is_past_end: bool,
    /// The calls that are open and in scope.
    open: Vec<(FunctionIndex, ThreadIndex, u64)>,
    pending: PendingCallee,
    /// The polls of the task, each with the innermost function that it resumed.
    polls: Vec<(Poll, FunctionIndex)>,
    activity: Activity<'log>,
}

impl<'a, 'log> Excerpt<'a, 'log> {
    pub(super) fn new(
        log: &'log Log,
        range: Range<u64>,
        scope: Scope<'a>,
        least_idle: u64,
        allowance: u64,
    ) -> Self {
        let (open, pending, polls, activity) = Default::default();
        Self {
            log,
            range,
            scope,
            least_idle,
            allowance,
            is_past_end: false,
            open,
            pending,
            polls,
            activity,
        }
    }

    pub(super) fn finish(mut self) -> (Activity<'log>, Vec<(Poll, FunctionIndex)>) {
        while !self.open.is_empty() {
            self.close(self.range.end);
        }
        (self.activity, self.polls)
    }

    fn close(&mut self, end: u64) {
        let Some((function, thread, start)) = self.open.pop() else { return };
        let (time, depth) = (overlap(&(start..end), &self.range), self.open.len());
        let stay = self.activity.functions.entry(function).or_default();
        stay.open -= 1;
        if stay.open == 0 {
            self.activity.add_time(
                function,
                InFunction { time, depth, open: 0, longest: Some((time, thread)) },
            );
        }
        if depth == 0 {
            self.activity.traced = self.activity.traced.saturating_add(time);
            self.activity.longest_call = self.activity.longest_call.max(time);
        }
    }
}

impl<'log> Visitor<'log> for Excerpt<'_, 'log> {
    fn enter(&mut self, entry: &Entry<'_>) {
        self.allowance = self.allowance.saturating_sub(1);
        self.is_past_end |= entry.start > self.range.end;
        let is_in_scope = match self.scope {
            _ if self.is_past_end => false,
            Scope::Outside(numbers) => numbers.get(entry.depth) != Some(&entry.number),
            Scope::Task(task) if self.open.is_empty() => {
                let is_its_poll = entry.poll().is_some_and(|(id, _)| (entry.function, id) == task);
                self.polls
                    .extend(is_its_poll.then(|| (Poll::new(entry, self.range.end, None), task.0)));
                is_its_poll
            }
            Scope::Task(_) => {
                if let (Some((_, 1..)), Some((_, resumed))) = (entry.poll(), self.polls.last_mut())
                {
                    *resumed = entry.function;
                }
                true
            }
        };
        if is_in_scope {
            self.open.push((entry.function, entry.thread, entry.start));
            self.activity.functions.entry(entry.function).or_default().open += 1;
        }
    }

    fn exit(&mut self, call: &Call<'_>) {
        let end = if call.cut == Some(Cut::End) { self.range.end } else { call.end };
        let pending_in = self.pending.after(call);
        if let ([_], Some((poll, _))) = (&self.open[..], self.polls.last_mut()) {
            (poll.during.end, poll.pending_in) = (end, pending_in);
        }
        self.close(end);
        self.is_past_end |= call.end > self.range.end;
    }

    fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
        let time = overlap(&span.during, &self.range);
        let innermost = callers.innermost().filter(|_| !self.open.is_empty());
        let is_in_scope = innermost.is_some() || matches!(self.scope, Scope::Outside(_));
        if time == 0 || span.state == ThreadState::Running || !is_in_scope {
            return;
        }
        let doing = CauseKind::of(span.state);
        self.activity.add_state((innermost.map(|it| it.function), doing), time);
        let is_idle =
            is_idle_sleep(doing) && self.open.iter().all(|call| may_be_executors(self.log, call.0));
        if is_idle && innermost.is_some() {
            self.activity.idle_in_calls = self.activity.idle_in_calls.saturating_add(time);
        }
        if is_idle && time >= self.least_idle {
            self.activity.idle_until = span.during.end;
        } else if let Some(mut sleep) = innermost.and_then(|it| Wait::of_sleep(span, &it)) {
            sleep.during.start = sleep.during.start.max(self.range.start);
            self.activity.offer_wait(Some(sleep));
        }
    }

    fn has_enough(&self) -> bool {
        self.is_past_end || self.allowance == 0
    }
}

/// Reads what one thread was in at one time.
pub(super) struct Glance<'log> {
    log: &'log Log,
    time: u64,
    is_past: bool,
    /// How many calls it has read.
    pub(super) calls: u64,
    /// The number and start of each open call, outermost first.
    pub(super) open: Vec<(u64, u64)>,
    /// The outermost open poll, and its depth.
    pub(super) task: Option<(Task, usize)>,
    /// The task whose last poll was the thread's latest call, and the start of that poll.
    pub(super) finished: Option<(Task, u64)>,
}

impl<'log> Glance<'log> {
    pub(super) fn at(log: &'log Log, time: u64) -> Self {
        let (is_past, calls, open, task, finished) = Default::default();
        Self { log, time, is_past, calls, open, task, finished }
    }
}

impl Visitor<'_> for Glance<'_> {
    fn enter(&mut self, entry: &Entry<'_>) {
        self.calls += 1;
        self.is_past |= entry.start >= self.time;
        if !self.is_past {
            self.open.push((entry.number, entry.start));
            self.task =
                self.task.or_else(|| Some(((entry.function, entry.poll()?.0), entry.depth)));
        }
    }

    fn exit(&mut self, call: &Call<'_>) {
        self.is_past |= call.end > self.time || call.cut == Some(Cut::End);
        if !self.is_past {
            self.open.pop();
            let task = self.task.take_if(|task| task.1 == call.depth);
            if !may_be_executors(self.log, call.function) {
                self.finished =
                    task.filter(|_| !call.is_tail_exit).map(|task| (task.0, call.start));
            }
        }
    }

    fn has_enough(&self) -> bool {
        self.is_past
    }
}
