//! Shares a thread's [`StateSpan`]s among its open calls.
//!
//! Entries and exits do no work for this. Each span is added to a running sum, and a call's share is
//! the growth of that sum since the call began.

use std::ops::{AddAssign, Range};

use super::states::{StateSpan, ThreadState};

/// The parts of a call's time in which its thread was not known to run, in ticks, and its page
/// faults. The rest is CPU time if [`crate::Log::is_sampled`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateTimes {
    /// The thread could run, and had no CPU.
    pub preempted: u64,
    /// It was asleep in the kernel.
    pub blocked: u64,
    /// The log does not say.
    pub unknown: u64,
    /// Its page faults.
    pub page_faults: u64,
}

impl StateTimes {
    /// Those of a `duration` on a thread that was not sampled.
    pub(crate) fn all_unknown(duration: u64) -> Self {
        Self { unknown: duration, ..Self::default() }
    }

    /// The time known to be off the CPU.
    pub fn off_cpu(self) -> u64 {
        self.preempted.saturating_add(self.blocked)
    }

    /// The time known to be on the CPU, of the `duration` that these are parts of.
    pub fn on_cpu(self, duration: u64) -> u64 {
        duration.saturating_sub(self.off_cpu()).saturating_sub(self.unknown)
    }

    /// The part of `span` that lies in `range`.
    fn of_span(span: &StateSpan<'_>, range: Range<u64>) -> Self {
        let Range { start, end } = span.during;
        let time = end.min(range.end).saturating_sub(start.max(range.start));
        let page_faults = (u128::from(span.page_faults) * u128::from(time))
            .checked_div(end.saturating_sub(start).into())
            .map_or(span.page_faults * u64::from(range.contains(&start)), |share| share as u64);
        let none = Self { page_faults, ..Self::default() };
        match span.state {
            ThreadState::Running => none,
            ThreadState::Preempted => Self { preempted: time, ..none },
            ThreadState::Blocked(_) => Self { blocked: time, ..none },
            ThreadState::Unknown => Self { unknown: time, ..none },
        }
    }

    /// Cuts them down to fit `duration`. A span can outlast a call whose exit was lost.
    pub(crate) fn at_most(self, duration: u64) -> Self {
        let blocked = self.blocked.min(duration);
        let preempted = self.preempted.min(duration - blocked);
        let unknown = self.unknown.min(duration - blocked - preempted);
        Self { preempted, blocked, unknown, ..self }
    }

    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            preempted: with(self.preempted, other.preempted),
            blocked: with(self.blocked, other.blocked),
            unknown: with(self.unknown, other.unknown),
            page_faults: with(self.page_faults, other.page_faults),
        }
    }
}

/// It saturates, since the times in a damaged log can be anything.
impl AddAssign for StateTimes {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// The sum of a thread's spans so far, and the shares of the calls that were open at the latest.
#[derive(Clone, Debug, Default)]
pub(super) struct StateSums {
    sum: StateTimes,
    /// By depth.
    calls: Vec<CallShare>,
    /// An open call is in `calls` if its number is below this.
    first_new_call: u64,
}

#[derive(Clone, Copy, Debug)]
struct CallShare {
    start: u64,
    /// The thread's sum when the call began.
    sum_before: StateTimes,
    /// The share of the time in which it was the innermost call.
    own: StateTimes,
}

impl StateSums {
    /// `number_and_start` describes each of the `open` calls, outermost first.
    pub(super) fn add<F>(
        &mut self,
        span: &StateSpan<'_>,
        open: &[F],
        number_and_start: impl Fn(&F) -> (u64, u64),
    ) {
        let old = open.partition_point(|call| self.has(number_and_start(call).0));
        self.calls.truncate(old);
        for (number, start) in open[old..].iter().map(number_and_start) {
            let mut sum_before = self.sum;
            sum_before += StateTimes::of_span(span, 0..start);
            self.calls.push(CallShare { start, sum_before, own: StateTimes::default() });
            self.first_new_call = number + 1;
        }
        self.sum += StateTimes::of_span(span, 0..u64::MAX);

        let mut until = u64::MAX;
        for call in self.calls.iter_mut().rev() {
            call.own += StateTimes::of_span(span, call.start..until);
            until = call.start;
            if until <= span.during.start {
                break;
            }
        }
    }

    /// Whether any span came during the open call `number`.
    #[inline(always)]
    pub(super) fn has(&self, number: u64) -> bool {
        number < self.first_new_call
    }

    /// The share of the call at `depth`, which this [`Self::has`], with its callees.
    pub(super) fn total(&self, depth: usize) -> StateTimes {
        self.sum.combine(self.calls[depth].sum_before, u64::saturating_sub)
    }

    /// The same without its callees.
    pub(super) fn own(&self, depth: usize) -> StateTimes {
        self.calls[depth].own
    }
}
