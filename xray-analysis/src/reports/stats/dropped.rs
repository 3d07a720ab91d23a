//! Counts the calls that a threshold dropped.

use std::collections::BTreeMap;

use crate::log::FunctionIndex;
use crate::walk::{ShortCalls, View};

/// The members of a series that the recorder's threshold dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// How many are known to belong to it.
    pub calls: u64,
    /// Each took less than this.
    pub threshold: u64,
    /// Others may belong to it: the log does not have their callers, arguments or polls.
    pub may_be_more: bool,
}

impl Dropped {
    /// Whether the series may lack any member.
    pub fn is_any(self) -> bool {
        self.calls > 0 || self.may_be_more
    }

    /// The same for a part of the series, such as the calls from one caller.
    pub(crate) fn of_part(self) -> Self {
        Self { calls: 0, may_be_more: self.is_any(), ..self }
    }

    fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.threshold = self.threshold.max(other.threshold);
        self.may_be_more |= other.may_be_more;
    }
}

/// The dropped calls of each function that has any.
#[derive(Clone, Debug, Default)]
pub(crate) struct DroppedCalls(BTreeMap<FunctionIndex, Dropped>);

impl DroppedCalls {
    /// Counts the calls unless the filter surely hides them.
    pub(crate) fn add(&mut self, short: &ShortCalls) {
        if short.are_shown != Some(false) {
            let dropped =
                Dropped { calls: short.calls, threshold: short.threshold, may_be_more: false };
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

    pub(crate) fn get(&self, function: FunctionIndex) -> Dropped {
        self.0.get(&function).copied().unwrap_or_default()
    }

    /// The functions that surely have dropped calls in view.
    pub(crate) fn functions(&self) -> impl Iterator<Item = FunctionIndex> {
        self.0.iter().filter(|(_, dropped)| dropped.calls > 0).map(|(&function, _)| function)
    }
}
