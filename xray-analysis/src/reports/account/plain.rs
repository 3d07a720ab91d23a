//! The rows of plain functions, and of polls.

use super::row::{AccountRow, Rows};
use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::reports::brief_sleeps::BriefSleeps;
use crate::reports::stats::{Distribution, DroppedCalls, Resolution, Series};
use crate::walk::{
    Call, Callers, Entry, Failures, PartVisitor, Role, Roles, ShortCalls, StateSpan, StateTimes,
    Times, View, Visitor,
};

/// The rows, and the dropped calls and brief sleeps of all functions.
pub(super) fn rows(
    view: &View<'_>,
    has_histograms: bool,
) -> Result<(Rows, DroppedCalls, BriefSleeps<FunctionIndex>), Error> {
    let (log, roles) = (view.log(), Roles::of(view));
    let resolution = Resolution::new(log.called_functions() * view.workers(), view.most_calls());
    let has_cpu_times = log.has_cpu_times();
    let is_partly_sampled = has_cpu_times && !view.threads().iter().all(|&it| log.is_sampled(it));
    let start = || Tallies {
        partly_sampled: is_partly_sampled.then_some(log),
        tallies: ByFunction::new(log.functions().len()),
        dropped: DroppedCalls::default(),
        sleeps: BriefSleeps::new(log),
        roles: &roles,
        resolution,
    };
    let (mut series, mut rows, mut dropped) =
        (Series::new(resolution), Rows::new(), DroppedCalls::by_budget(view));
    let mut sleeps = BriefSleeps::new(log);
    for part in view.visit_in_parallel(start)? {
        sleeps.merge(part.sleeps);
        dropped.merge(part.dropped, view);
        let tallies = part.tallies.into_values();
        for (function, tally) in
            tallies.filter(|(function, it)| it.cut > 0 || !roles.is_whole(*function))
        {
            let row = rows.entry(function).or_insert_with(|| AccountRow::new(function));
            row.times += tally.times;
            row.on_thread = row.times.total;
            row.states += if has_cpu_times {
                tally.states
            } else {
                StateTimes::all_unknown(tally.times.total)
            };
            row.cut += tally.cut;
            row.failures += tally.failures;
            series.add(function.0.into(), tally.durations);
        }
    }
    for function in dropped.functions() {
        rows.entry(function).or_insert_with(|| AccountRow::new(function));
    }
    for (&function, row) in &mut rows {
        series.set_dropped(function.0.into(), dropped.get(function));
        if has_histograms {
            row.histogram = series.histogram(function.0.into());
        }
    }
    let statistics = series.settle(
        view,
        |_, _| true,
        |sieve| {
            sieve.sift_calls(
                view,
                #[inline(always)]
                |sieve, call| sieve.add(call.function.0.into(), call.duration()),
            )
        },
    )?;
    rows.values_mut().for_each(|row| row.complete = statistics[&row.function.0.into()]);
    Ok((rows, dropped, sleeps))
}

/// A value for each function that is met. A thread often meets few of a program's functions.
struct ByFunction<T> {
    /// For each function, 1 + its index in `values`, or 0.
    indexes: Vec<u32>,
    functions: Vec<FunctionIndex>,
    values: Vec<T>,
}

impl<T: Default> ByFunction<T> {
    fn new(functions: usize) -> Self {
        Self { indexes: vec![0; functions], functions: Vec::new(), values: Vec::new() }
    }

    #[inline(always)]
    fn get(&mut self, function: FunctionIndex) -> &mut T {
        let index = (self.indexes[function.get()] as usize).wrapping_sub(1);
        if index < self.values.len() { &mut self.values[index] } else { self.add(function) }
    }

    #[cold]
    fn add(&mut self, function: FunctionIndex) -> &mut T {
        self.functions.push(function);
        self.indexes[function.get()] = self.functions.len() as u32;
        self.values.push_mut(T::default())
    }

    fn into_values(self) -> impl Iterator<Item = (FunctionIndex, T)> {
        self.functions.into_iter().zip(self.values)
    }
}

#[derive(Default)]
struct Tally {
    durations: Distribution,
    times: Times,
    cut: u64,
    failures: Failures,
    /// How many of its calls are open.
    open: u32,
    states: StateTimes,
    /// The total time and `states` when the latest part of a thread ended.
    before_part: (u64, StateTimes),
}

struct Tallies<'a> {
    /// The log, if some of its threads measured their use of the CPU and others did not.
    partly_sampled: Option<&'a Log>,
    tallies: ByFunction<Tally>,
    dropped: DroppedCalls,
    sleeps: BriefSleeps<FunctionIndex>,
    roles: &'a Roles,
    resolution: Resolution,
}

impl Visitor<'_> for Tallies<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.tallies.get(entry.function).open += 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let tally = self.tallies.get(call.function);
        tally.open -= 1;
        if self.sleeps.could_hold_one(call.duration()) && tally.open == 0 {
            self.sleeps.add_call(call.function, call.start..call.end, call.duration());
        }
        match self.roles.of_call(call) {
            Role::Complete => tally.durations.add(call.duration(), self.resolution),
            Role::Cut => tally.cut += 1,
            Role::Poll => return,
        }
        tally.failures.count(call.result());
        tally.times +=
            Times { total: if tally.open == 0 { call.duration() } else { 0 }, ..call.times };
        if let Some(states) = call.states()
            && tally.open == 0
        {
            tally.states += states;
        }
    }

    fn state(&mut self, span: &StateSpan<'_>, _: Callers<'_>) {
        self.sleeps.add_span(span);
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.dropped.add(short);
    }
}

impl PartVisitor<'_> for Tallies<'_> {
    fn begin_part(&mut self, time: u64) {
        self.sleeps.begin_part(time);
    }

    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.tallies.values.iter_mut().for_each(|tally| tally.open = 0);
    }

    fn end_part(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        self.sleeps.end_part(thread, is_whole_thread);
        let Some(log) = self.partly_sampled else { return };
        for tally in &mut self.tallies.values {
            let (total, states) = tally.before_part;
            if !log.is_sampled(thread) {
                tally.states = states;
                tally.states += StateTimes::all_unknown(tally.times.total - total);
            }
            tally.before_part = (tally.times.total, tally.states);
        }
    }
}
