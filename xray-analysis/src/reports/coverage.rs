//! How much of each thread a log has.

use std::collections::BTreeMap;

use xray_fmt::Cut;

use crate::Error;
use crate::log::ThreadIndex;
use crate::walk::{Call, Callers, Event, PartVisitor, View, Visitor};

/// How much of each thread a log has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Each thread in view.
    pub threads: BTreeMap<ThreadIndex, ThreadCoverage>,
}

/// What a log has of one thread, or of all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadCoverage {
    /// Complete calls, and polls.
    pub calls: u64,
    /// Cut calls, by cause.
    pub cut: BTreeMap<Cut, u64>,
    /// Events.
    pub events: u64,
    /// Those of them that were too long to keep whole.
    pub truncated_events: u64,
    /// Time inside calls for which the records are missing.
    pub unknown_time: u64,
    /// Levels in the deepest stack.
    pub depth: usize,
}

impl ThreadCoverage {
    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        for (&cause, calls) in &other.cut {
            *self.cut.entry(cause).or_default() += calls;
        }
        self.events += other.events;
        self.truncated_events += other.truncated_events;
        self.unknown_time = self.unknown_time.saturating_add(other.unknown_time);
        self.depth = self.depth.max(other.depth);
    }
}

impl Coverage {
    /// Counts what is in `view`.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let counters = view
            .visit_in_parallel(|| Counter(vec![Default::default(); view.log().threads().len()]))?;
        let sum = |&thread: &ThreadIndex| {
            let mut sum = ThreadCoverage::default();
            counters.iter().for_each(|counter| sum.add(&counter.0[thread.get()]));
            (thread, sum)
        };
        Ok(Self { threads: view.threads().iter().map(sum).collect() })
    }

    /// All threads together.
    pub fn total(&self) -> ThreadCoverage {
        let mut total = ThreadCoverage::default();
        self.threads.values().for_each(|thread| total.add(thread));
        total
    }
}

struct Counter(Vec<ThreadCoverage>);

impl Visitor<'_> for Counter {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let thread = &mut self.0[call.thread.get()];
        match call.cut {
            None => thread.calls += 1,
            Some(cause) => *thread.cut.entry(cause).or_default() += 1,
        }
        thread.unknown_time = thread.unknown_time.saturating_add(call.times.unknown);
        thread.depth = thread.depth.max(call.depth + 1);
    }

    fn event(&mut self, event: &Event<'_>, _: Callers<'_>) {
        let thread = &mut self.0[event.thread.get()];
        thread.events += 1;
        thread.truncated_events += u64::from(event.size > event.payload.len() as u64);
    }
}

impl PartVisitor<'_> for Counter {}
