//! One function's figures in an account.

use std::collections::BTreeMap;

use crate::log::FunctionIndex;
use crate::reports::stats::{Figure, Histogram, Statistics};
use crate::walk::Times;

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
    /// The sums of the calls' times, with a recursion counted once. They have what was seen of cut
    /// calls, and nothing of those that a threshold dropped.
    pub times: Times,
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
    pub(super) fn new(function: FunctionIndex) -> Self {
        let (complete, histogram, cut, times, polling) = Default::default();
        Self { function, complete, histogram, cut, times, polling }
    }

    /// One of its sums, which is a lower bound if a threshold has dropped calls.
    pub fn sum(&self, value: u64) -> Figure {
        Figure::at_least_if(self.complete.dropped.is_any(), value)
    }

    /// The same for a sum over its polls.
    pub fn sum_of_polls(&self, value: u64) -> Figure {
        let lacks_polls = self.polling.as_ref().is_some_and(|it| it.lacking_polls > 0);
        Figure::at_least_if(lacks_polls || self.complete.dropped.is_any(), value)
    }

    /// How many of its calls were cancelled.
    pub fn cancelled(&self) -> u64 {
        self.polling.as_ref().map_or(0, |polling| polling.cancelled)
    }
}
