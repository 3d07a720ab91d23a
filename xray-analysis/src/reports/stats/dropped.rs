//! Counts the calls that a threshold dropped, and marks the functions that the budget dropped.

use std::collections::BTreeMap;

use crate::log::FunctionIndex;
use crate::walk::{ShortCalls, View};

/// The members of a series that the recorder's threshold or budget dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// How many are known to belong to it.
    pub calls: u64,
    /// Each took less than this.
    pub threshold: u64,
    /// Others may belong to it: the log does not have their callers, arguments or polls.
    pub may_be_more: bool,
    /// The budget dropped the function for a time, so any number are missing, of any duration.
    pub by_budget: bool,
}

impl Dropped {
    /// Whether the series may lack any member.
    pub fn is_any(self) -> bool {
        self.calls > 0 || self.is_uncounted()
    }

    /// Whether it may lack members that nobody counted.
    pub fn is_uncounted(self) -> bool {
        self.may_be_more || self.by_budget
    }

    /// The same for a part of the series, such as the calls from one caller.
    pub(crate) fn of_part(self) -> Self {
        Self { calls: 0, may_be_more: self.calls > 0 || self.may_be_more, ..self }
    }

    fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.threshold = self.threshold.max(other.threshold);
        self.may_be_more |= other.may_be_more;
        self.by_budget |= other.by_budget;
    }
}

/// The dropped calls of each function that has any.
#[derive(Clone, Debug, Default)]
pub(crate) struct DroppedCalls(BTreeMap<FunctionIndex, Dropped>);

impl DroppedCalls {
    /// Has the functions that the budget dropped in `view`, and no counts yet.
    pub(crate) fn by_budget(view: &View<'_>) -> Self {
        let dropped = Dropped { by_budget: true, ..Dropped::default() };
        Self(view.budget_drops().iter().map(|drop| (drop.function, dropped)).collect())
    }

    /// The same with the calls of each function under that of `group`.
    pub(crate) fn grouped(&self, group: impl Fn(FunctionIndex) -> FunctionIndex) -> Self {
        let mut groups = Self::default();
        for (function, dropped) in self.iter() {
            groups.0.entry(group(function)).or_default().add(dropped);
        }
        groups
    }

    /// Counts the calls unless the filter surely hides them.
    pub(crate) fn add(&mut self, short: &ShortCalls) {
        if short.are_shown != Some(false) {
            let dropped =
                Dropped { calls: short.calls, threshold: short.threshold, ..Dropped::default() };
            let dropped = if short.are_shown.is_some() { dropped } else { dropped.of_part() };
            self.0.entry(short.function).or_default().add(dropped);
        }
    }

    /// Takes in one worker's counts of `view`. Nobody has counted the polls of dropped async calls.
    pub(crate) fn merge(&mut self, other: Self, view: &View<'_>) {
        for (function, dropped) in other.0 {
            let is_polls = view.counts_polls() && view.log().function(function).is_async;
            self.0.entry(function).or_default().add(if is_polls {
                dropped.of_part()
            } else {
                dropped
            });
        }
    }

    pub(crate) fn set(&mut self, function: FunctionIndex, dropped: Dropped) {
        self.0.insert(function, dropped);
    }

    pub(crate) fn get(&self, function: FunctionIndex) -> Dropped {
        self.0.get(&function).copied().unwrap_or_default()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (FunctionIndex, Dropped)> {
        self.0.iter().map(|(&function, &dropped)| (function, dropped))
    }

    /// The functions that surely have dropped calls in view.
    pub(crate) fn functions(&self) -> impl Iterator<Item = FunctionIndex> {
        self.0.iter().filter(|(_, dropped)| dropped.calls > 0).map(|(&function, _)| function)
    }
}
