//! One unbroken wait of a thread or a task, which something else may have caused.

use std::ops::Range;

use xray_fmt::Readiness;

use super::cause::CauseKind;
use crate::log::{FunctionIndex, ThreadIndex};
use crate::walk::{Call, Entry, StateSpan, SystemCall, ThreadState};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wait<'log> {
    pub(crate) function: FunctionIndex,
    /// The thread that slept, or that polled the task next.
    pub(crate) thread: ThreadIndex,
    pub(crate) during: Range<u64>,
    pub(super) until: Until<'log>,
}

/// What ended a wait.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Until<'log> {
    /// The thread woke: at the wait's end if it did its work after sleeping, and at `latest` if before.
    Release { call: Option<SystemCall<'log>>, latest: u64 },
    /// The task was woken. `previous` is the thread and time of the poll before, if the log has it.
    Wake { by: Readiness, previous: Option<(ThreadIndex, Range<u64>)> },
    /// The task was polled.
    Poll,
}

impl<'log> Wait<'log> {
    /// The sleep that `span` tells of, if it has ended and another thread could have caused it.
    pub(super) fn of_sleep(span: &StateSpan<'log>, inside: &Entry<'_>) -> Option<Self> {
        let ThreadState::Blocked(call) = span.state else { return None };
        let is_in_call = span.bounds.start >= inside.start;
        (span.is_measured && is_in_call && call.is_none_or(waits_for_a_thread)).then(|| Self {
            function: inside.function,
            thread: span.thread,
            during: span.bounds.start..span.bounds.start + length(&span.during),
            until: Until::Release { call, latest: span.bounds.end },
        })
    }

    pub(crate) fn kind(&self) -> CauseKind {
        match self.until {
            Until::Release { .. } => CauseKind::Blocked,
            Until::Wake { .. } => CauseKind::Waiting,
            Until::Poll => CauseKind::Ready,
        }
    }

    pub(super) fn system_call(&self) -> Option<SystemCall<'log>> {
        if let Until::Release { call, .. } = self.until { call } else { None }
    }

    /// The latest time at which it can have ended.
    pub(super) fn latest_end(&self) -> u64 {
        if let Until::Release { latest, .. } = self.until { latest } else { self.during.end }
    }

    pub(super) fn length(&self) -> u64 {
        length(&self.during)
    }

    /// Sorts the longest first, in an order that does not depend on the number of cores.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.length()), self.during.start, self.thread)
    }
}

/// Whether another thread of the program can be what `call` waits for.
pub(super) fn waits_for_a_thread(call: SystemCall<'_>) -> bool {
    matches!(call.name, "futex" | "flock" | "fcntl") || call.detail.starts_with("pipe:")
}

pub(super) fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> u64 {
    length(&(a.start.max(b.start)..a.end.min(b.end)))
}

/// One poll of an async call.
#[derive(Clone, Debug)]
pub(crate) struct Poll {
    pub(crate) thread: ThreadIndex,
    pub(crate) number: u16,
    pub(crate) during: Range<u64>,
    /// Its own, or that of its task.
    pub(crate) readiness: Option<Readiness>,
    /// The innermost function that it left pending.
    pub(crate) pending_in: Option<FunctionIndex>,
}

impl Poll {
    /// The poll that begins with `entry`.
    pub(crate) fn new(entry: &Entry<'_>, end: u64, pending_in: Option<FunctionIndex>) -> Self {
        let number = entry.poll().map_or(0, |(_, number)| number);
        let of_task = || entry.callers().iter().rev().find_map(|caller| caller.readiness());
        let readiness = entry.readiness().or_else(|| (number > 0).then(of_task)?);
        Self { thread: entry.thread, number, during: entry.start..end, readiness, pending_in }
    }

    /// The waits from `since` to this poll. They were in the function that the `previous` poll left
    /// pending, or else in `function`.
    pub(crate) fn waits_before<'log>(
        &self,
        previous: Option<&Self>,
        since: u64,
        function: FunctionIndex,
    ) -> impl Iterator<Item = Wait<'log>> + use<'log> {
        let function = previous.and_then(|it| it.pending_in).unwrap_or(function);
        let end = self.during.start;
        let since = previous.map_or(since, |it| it.during.end.max(since)).min(end);
        let wait = |during, until| Wait { function, thread: self.thread, during, until };
        let waits = self.readiness.map(|by| {
            let woken = by.ticks.clamp(since, end);
            let previous = previous.map(|it| (it.thread, it.during.clone()));
            let waiting = if by.is_new { woken..woken } else { since..woken };
            [wait(waiting, Until::Wake { by, previous }), wait(woken..end, Until::Poll)]
        });
        waits.into_iter().flatten().filter(|wait| !wait.during.is_empty())
    }
}

/// Follows the exits of one thread, to know the innermost function that each poll leaves pending.
#[derive(Default)]
pub(crate) struct PendingCallee {
    /// The number of the latest poll that was left pending, and the innermost function in it.
    latest: Option<(u64, FunctionIndex)>,
}

impl PendingCallee {
    /// That function for `call`, if it is a poll that leaves its future pending.
    #[inline]
    pub(crate) fn after(&mut self, call: &Call<'_>) -> Option<FunctionIndex> {
        call.poll()?;
        let inside = self.latest.take_if(|latest| latest.0 > call.number);
        let innermost = call.is_tail_exit.then(|| inside.map_or(call.function, |it| it.1))?;
        self.latest = Some((call.number, innermost));
        Some(innermost)
    }
}
