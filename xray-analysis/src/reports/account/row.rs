//! One function's figures in an account.

use std::collections::BTreeMap;

use crate::log::FunctionIndex;
use crate::reports::stats::{Bound, Figure, Histogram, Statistics};
use crate::walk::{Failures, StateTimes, Times};

pub(super) type Rows = BTreeMap<FunctionIndex, AccountRow>;

/// The calls of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountRow {
    /// The function.
    pub function: FunctionIndex,
    /// The durations of the calls that are not cut. Each level of a recursion counts, and so does an
    /// async call that was cancelled.
    pub complete: Statistics,
    /// Their shape, in an account [`crate::Account::with_histograms`].
    pub histogram: Histogram,
    /// How many calls were cut.
    pub cut: u64,
    /// How many calls failed. No threshold drops those.
    pub failures: Failures,
    /// The sums of the calls' times, with a recursion counted once. They have what was seen of cut
    /// calls, and nothing of those that a threshold dropped.
    pub times: Times,
    /// The part of the total for which the calls held a thread: all of it, but for async calls' waits.
    pub(crate) on_thread: u64,
    /// The parts of that time that were not on the CPU.
    pub(crate) states: StateTimes,
    /// More of it that may have been off the CPU, in sleeps too brief to place.
    pub(crate) perhaps_off_cpu: u64,
    /// What else there is to say of whole async calls.
    pub polling: Option<Box<Polling>>,
}

/// How the whole calls of an async function ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Polling {
    /// Of each call that is not cut, the time inside polls.
    pub busy: Statistics,
    /// The time inside the polls of all calls, with a recursion counted once.
    pub busy_time: u64,
    /// The polls of all calls.
    pub polls: u64,
    /// How many calls lack some polls, which makes these figures lower bounds.
    pub lacking_polls: u64,
    /// How many calls had their futures dropped unfinished.
    pub cancelled: u64,
}

impl AccountRow {
    pub(crate) fn new(function: FunctionIndex) -> Self {
        let (complete, histogram, cut, failures, times, polling) = Default::default();
        let (on_thread, states, perhaps_off_cpu) = Default::default();
        Self {
            function,
            complete,
            histogram,
            cut,
            failures,
            times,
            on_thread,
            states,
            perhaps_off_cpu,
            polling,
        }
    }

    /// The CPU time of its calls with their callees, with a recursion counted once. It is an upper
    /// bound if much of it may have been brief sleeps.
    pub fn cpu(&self) -> Option<Figure> {
        let cpu = self.known_sum(self.states.on_cpu(self.on_thread), false)?;
        match self.may_hide_sleeps() {
            true => (cpu.bound == Bound::Exact).then_some(Figure { bound: Bound::AtMost, ..cpu }),
            false => Some(cpu),
        }
    }

    /// Whether over a twentieth of the CPU time is in doubt.
    fn may_hide_sleeps(&self) -> bool {
        self.perhaps_off_cpu > self.states.on_cpu(self.on_thread) / 20
    }

    /// A sum that needs samples of the CPU's use. It is a lower bound if the log has them for only a
    /// part of the calls' time, and `None` if the log says nothing of it.
    pub fn sampled_sum(&self, part: impl FnOnce(StateTimes) -> u64) -> Option<Figure> {
        self.known_sum(part(self.states), self.may_hide_sleeps())
    }

    fn known_sum(&self, value: u64, is_partial: bool) -> Option<Figure> {
        let sum = self.sum_of_polls(value);
        let is_partial = is_partial || sum.bound != Bound::Exact || self.states.unknown > 0;
        let is_known = self.states.unknown < self.on_thread && (sum.value > 0 || !is_partial);
        is_known.then(|| Figure::at_least_if(is_partial, sum.value))
    }

    /// Adds what `BriefSleeps` found. A filter of time can choose other polls than those of the
    /// whole calls that it chooses, so for those nothing is sure.
    pub(super) fn add_brief_sleeps(&mut self, sleeps: StateTimes) {
        self.perhaps_off_cpu = sleeps.unknown;
        match self.polling {
            Some(_) => self.perhaps_off_cpu = sleeps.unknown.saturating_add(sleeps.off_cpu()),
            None => self.states += StateTimes { unknown: 0, ..sleeps },
        }
    }

    /// One of its sums, which is a lower bound if the recorder has dropped calls.
    pub fn sum(&self, value: u64) -> Figure {
        Figure::at_least_if(self.complete.dropped.is_any(), value)
    }

    /// One of its counts of failures, which is a lower bound if the budget has dropped calls.
    pub fn count_of_failures(&self, value: u64) -> Figure {
        Figure::at_least_if(self.complete.dropped.by_budget, value)
    }

    /// A sum over its polls, which is a lower bound if the log lacks some.
    pub fn sum_of_polls(&self, value: u64) -> Figure {
        let lacks_polls = self.polling.as_ref().is_some_and(|it| it.lacking_polls > 0);
        Figure::at_least_if(lacks_polls || self.complete.dropped.is_any(), value)
    }

    /// How many of its calls were cancelled.
    pub fn cancelled(&self) -> u64 {
        self.polling.as_ref().map_or(0, |polling| polling.cancelled)
    }
}
