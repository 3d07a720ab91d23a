//! Where the time of one call went, and how that compares with others.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::slow_call::{Place, Share};
use crate::log::FunctionIndex;
use crate::walk::{AsyncSpan, Call};

#[derive(Clone, Copy, Debug, Default)]
struct Spent {
    time: u64,
    calls: u64,
}

/// Time by place. It sums to the call's duration.
#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    running: HashMap<FunctionIndex, Spent>,
    waiting: Vec<(FunctionIndex, u64)>,
    pub(super) unknown_time: u64,
}

impl Profile {
    /// Takes in the call itself, or one inside it.
    #[inline(always)]
    pub(super) fn add(&mut self, call: &Call<'_>) {
        let spent = self.running.entry(call.function).or_default();
        spent.time = spent.time.saturating_add(call.times.own);
        spent.calls += 1;
        self.unknown_time = self.unknown_time.saturating_add(call.times.unknown);
    }

    pub(super) fn add_waits(&mut self, span: &AsyncSpan) {
        for &(function, time) in &span.waits {
            match function {
                Some(function) => self.waiting.push((function, time)),
                None => self.unknown_time = self.unknown_time.saturating_add(time),
            }
        }
        match self.waiting.iter_mut().find(|wait| wait.0 == span.function) {
            Some(own) => own.1 = own.1.saturating_add(span.queued()),
            None => self.waiting.push((span.function, span.queued())),
        }
    }

    pub(super) fn self_times(&self) -> BTreeMap<FunctionIndex, u64> {
        self.running.iter().map(|(&function, spent)| (function, spent.time)).collect()
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (&function, add) in &other.running {
            let spent = self.running.entry(function).or_default();
            (spent.time, spent.calls) =
                (spent.time.saturating_add(add.time), spent.calls + add.calls);
        }
        self.waiting.extend(&other.waiting);
        self.unknown_time = self.unknown_time.saturating_add(other.unknown_time);
    }

    fn places(&self) -> impl Iterator<Item = (Place, Spent)> {
        let running =
            self.running.iter().map(|(&function, &spent)| (Place::Running(function), spent));
        let waiting = self.waiting.iter().map(|&(function, time)| (Place::Waiting(function), time));
        let others =
            waiting.chain([(Place::Unknown, self.unknown_time)]).filter(|&(_, time)| time > 0);
        running.chain(others.map(|(place, time)| (place, Spent { time, calls: 0 })))
    }

    /// This profile beside the mean of the `typical` ones.
    pub(super) fn shares(&self, typical: &[&Self]) -> Vec<Share> {
        let mut sums = HashMap::<Place, (u128, u64)>::default();
        for (place, spent) in typical.iter().flat_map(|profile| profile.places()) {
            let sum = sums.entry(place).or_default();
            *sum = (sum.0 + u128::from(spent.time), sum.1 + spent.calls);
        }
        let count = typical.len().max(1);
        let share = |(place, Spent { time, calls })| {
            let (typical_time, typical_calls) = sums.get(&place).copied().unwrap_or_default();
            let typical_time = (typical_time / count as u128) as u64;
            let typical_calls = typical_calls as f64 / count as f64;
            Share { place, time, calls, typical_time, typical_calls }
        };
        let mut shares: Vec<_> = self.places().map(share).collect();
        shares.sort_by_key(|share| {
            (Reverse(i128::from(share.time) - i128::from(share.typical_time)), share.place)
        });
        shares
    }
}
