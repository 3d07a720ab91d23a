//! A log's account over time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::interval::FunctionSums;
use crate::Error;
use crate::log::FunctionIndex;
use crate::reports::Account;
use crate::walk::{Call, Entry, Role, Roles, ShortCalls, View, Visitor};

/// The most windows of a log. Each function has a histogram in each.
const MOST_WINDOWS: u64 = 100_000;

/// The calls that ended in a stretch of time.
#[derive(Clone, Debug)]
pub struct Window {
    /// The stretch, in ticks.
    pub during: Range<u64>,
    /// Percentiles are within 1%.
    pub account: Account,
}

impl View<'_> {
    /// The account of each `step` in which a call ended. Where the log is tied to the wall clock,
    /// windows begin at its multiples of `step`.
    pub fn accounts_every(&self, step: Duration) -> Result<Vec<Window>, Error> {
        let (log, clock) = (self.log(), self.log().clock());
        let length = clock.ticks_in(step).max(1);
        if clock.since_start(clock.end) / length > MOST_WINDOWS {
            return Err(Error::TooManyWindows { limit: MOST_WINDOWS });
        }
        let late =
            clock.unix_nanos(clock.start).map_or(0, |it| u128::from(it) % step.as_nanos().max(1));
        let early = clock.ticks(late as u64);
        let mut windows = Windows {
            number_of: |time| clock.since_start(time).saturating_add(early) / length,
            roles: Roles::of(self),
            open: vec![0; log.functions().len()],
            sums: BTreeMap::new(),
        };
        self.visit(&mut windows)?;
        if !self.counts_polls() {
            self.async_calls(|span| windows.get(span.end, span.function).add_async(span, |it| it))?;
        }
        let is_sampled = self.threads().iter().all(|&thread| log.is_sampled(thread));
        let start_of = |number: u64| {
            clock.start.saturating_add(number.saturating_mul(length)).saturating_sub(early)
        };
        let mut accounts = BTreeMap::<u64, Account>::new();
        for ((number, function), mut sums) in windows.sums {
            sums.convert(is_sampled, |ticks| ticks);
            sums.is_partial = log.was_dropped(function, start_of(number)..=start_of(number + 1));
            sums.is_async = log.function(function).is_async;
            accounts.entry(number).or_default().rows.push(sums.row(function));
        }
        let window = |(number, account): (u64, Account)| Window {
            during: start_of(number)..start_of(number.saturating_add(1)),
            account: Account { counts_polls: self.counts_polls(), ..account },
        };
        Ok(accounts.into_iter().map(window).collect())
    }
}

struct Windows<F> {
    number_of: F,
    roles: Roles,
    /// For each function, how many of its calls are open.
    open: Vec<u32>,
    sums: BTreeMap<(u64, FunctionIndex), FunctionSums>,
}

impl<F: Fn(u64) -> u64> Windows<F> {
    fn get(&mut self, time: u64, function: FunctionIndex) -> &mut FunctionSums {
        self.sums.entry(((self.number_of)(time), function)).or_default()
    }
}

impl<F: Fn(u64) -> u64> Visitor<'_> for Windows<F> {
    fn enter(&mut self, entry: &Entry<'_>) {
        self.open[entry.function.get()] += 1;
    }

    fn exit(&mut self, call: &Call<'_>) {
        self.open[call.function.get()] -= 1;
        let (role, is_recursive) = (self.roles.of_call(call), self.open[call.function.get()] > 0);
        if role != Role::Poll {
            self.get(call.end, call.function).add_call(call, role, is_recursive, |it| it);
        }
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        if short.are_shown == Some(true) {
            self.get(short.since, short.function).add_short(short.calls, short.threshold);
        }
    }
}
