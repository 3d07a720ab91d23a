//! One pass that finds the slowest call behind each figure of a report: a function's maximum, a bar
//! of its histogram, a slot of its chart, and its counts of cut and failed calls.

use std::cmp::Reverse;

use foldhash::HashMap;
use xray_fmt::ResultKind;

use super::super::ranking::{Candidate, latest_end};
use super::super::slow_call::CallSite;
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::reports::account::AccountRow;
use crate::reports::stats::Histogram;
use crate::walk::{AsyncSpan, Call, CallResult, PartVisitor, Role, Roles, View, Visitor};

const MOST_SLOTS: u64 = 256;
/// This many of the slowest bars of a charted function are its tail.
const TAIL_BARS: usize = 6;
/// No page has room for the tails of more functions.
const FUNCTIONS_WITH_TAILS: usize = 1000;
const BUCKETS: usize = Histogram::bucket(u64::MAX) + 1;

/// Equal stretches of the time in view. Their length is a power of two, which spares a division.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slots {
    pub(crate) start: u64,
    pub(crate) shift: u32,
    count: usize,
}

impl Slots {
    fn of(view: &View<'_>) -> Self {
        let window = view.window();
        let length = window.end.saturating_sub(window.start);
        let shift = (length / MOST_SLOTS + 1).next_power_of_two().ilog2();
        Self { start: window.start, shift, count: (length >> shift) as usize + 1 }
    }

    #[inline(always)]
    fn index(self, time: u64) -> usize {
        (time.saturating_sub(self.start) >> self.shift).min(self.count as u64 - 1) as usize
    }
}

/// The complete calls of one function that began in one slot.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slot {
    pub(crate) calls: u64,
    pub(crate) sum: u64,
    pub(crate) max: u64,
}

impl Slot {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        (self.sum, self.max) = (self.sum.saturating_add(other.sum), self.max.max(other.max));
    }
}

#[derive(Clone)]
pub(super) struct Exemplar {
    /// Its score is its duration as an account has it.
    pub(super) call: Candidate,
    pub(super) site: CallSite,
    pub(super) result: Option<Box<CallResult>>,
}

impl Exemplar {
    /// Of equally slow calls the earliest wins, so that results do not depend on the number of cores.
    fn rank(&self) -> impl Ord + use<> {
        (self.call.score, Reverse((self.call.start, self.call.id.order())))
    }
}

/// A figure of one function. Sorted, its slowest complete call comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Cell {
    Slot(usize),
    Error,
    Panic,
    Cut,
    Bucket(usize),
}

pub(super) struct Exemplars {
    /// Each function's slowest call, in the order of the rows.
    pub(super) slowest: Vec<Exemplar>,
    /// Those of failures, and of the tails of the charted functions. Any list can repeat a call.
    pub(super) notable: Vec<Exemplar>,
    pub(super) others: Vec<Exemplar>,
    pub(super) slots: Slots,
    pub(super) charts: Vec<(FunctionIndex, Vec<Slot>)>,
}

impl Exemplars {
    /// The `charted` functions have a call for every bar and slot, and the first of the other `rows`
    /// for each bar from their 90th percentile on.
    pub(super) fn of(
        view: &View<'_>,
        rows: &[&AccountRow],
        charted: &[FunctionIndex],
    ) -> Result<Self, Error> {
        let (log, roles, slots) = (view.log(), Roles::of(view), Slots::of(view));
        let mut plans = vec![Plan::Tail(0); log.functions().len()];
        for (index, AccountRow { function, complete, .. }) in rows.iter().enumerate() {
            let tail = Histogram::start_of(Histogram::bucket(complete.p90));
            let least = if index < FUNCTIONS_WITH_TAILS { tail } else { complete.max };
            plans[function.get()] = Plan::Tail(least);
        }
        charted.iter().enumerate().for_each(|(chart, it)| plans[it.get()] = Plan::Chart(chart));
        let chart = Chart { slots: vec![Slot::default(); slots.count], bars: [None; BUCKETS] };
        let start = || Collector {
            log,
            roles: &roles,
            plans: &plans,
            slots,
            charts: vec![chart.clone(); charted.len()],
            cells: HashMap::default(),
        };
        let mut parts = view.visit_in_parallel(start)?;
        parts.extend(view.async_calls_in_parallel(start, Collector::add_async)?);

        let mut all = start();
        for part in parts {
            part.cells.into_iter().for_each(|((_, cell), exemplar)| all.keep(cell, exemplar));
            for (whole, chart) in all.charts.iter_mut().zip(part.charts) {
                whole.slots.iter_mut().zip(chart.slots).for_each(|(sum, slot)| sum.add(slot));
            }
        }
        let mut cells = Vec::from_iter(all.cells);
        cells.sort_unstable_by_key(|&(key, _)| Reverse(key));
        let (mut slowest, mut notable, mut others) = (HashMap::default(), Vec::new(), Vec::new());
        let mut slower_cells = vec![0; plans.len()];
        for ((function, cell), exemplar) in cells {
            let is_charted = matches!(plans[function.get()], Plan::Chart(_));
            match (slower_cells[function.get()], cell) {
                (0, _) => drop(slowest.insert(function, exemplar)),
                (..TAIL_BARS, Cell::Bucket(_)) if is_charted => notable.push(exemplar),
                (_, Cell::Error | Cell::Panic) => notable.push(exemplar),
                _ => others.push(exemplar),
            }
            slower_cells[function.get()] += 1;
        }
        Ok(Self {
            slowest: rows.iter().filter_map(|row| slowest.remove(&row.function)).collect(),
            notable,
            others,
            slots,
            charts: charted
                .iter()
                .copied()
                .zip(all.charts.into_iter().map(|it| it.slots))
                .collect(),
        })
    }
}

#[derive(Clone, Copy)]
enum Plan {
    /// Only calls of at least this duration are kept.
    Tail(u64),
    /// The index of the function's chart.
    Chart(usize),
}

/// What lets nearly all calls of a charted function pass without a look at the cells.
#[derive(Clone)]
struct Chart {
    slots: Vec<Slot>,
    /// The duration and start of each bar's call.
    bars: [Option<(u64, Reverse<u64>)>; BUCKETS],
}

struct Collector<'a> {
    log: &'a Log,
    roles: &'a Roles,
    plans: &'a [Plan],
    slots: Slots,
    charts: Vec<Chart>,
    cells: HashMap<(FunctionIndex, Cell), Exemplar>,
}

/// What decides whether a call is kept.
#[derive(Clone, Copy)]
struct Timing {
    function: FunctionIndex,
    start: u64,
    duration: u64,
}

impl Collector<'_> {
    #[inline(always)]
    fn add(
        &mut self,
        timing: Timing,
        is_cut: bool,
        result: Option<&CallResult>,
        exemplar: &impl Fn() -> Exemplar,
    ) {
        let Timing { function, start, duration } = timing;
        match result.map(|result| result.kind) {
            Some(ResultKind::Error) => self.offer(Cell::Error, timing, exemplar),
            Some(ResultKind::Panic) => self.offer(Cell::Panic, timing, exemplar),
            _ => {}
        }
        match self.plans[function.get()] {
            _ if is_cut => self.offer(Cell::Cut, timing, exemplar),
            Plan::Tail(least) if duration < least => {}
            Plan::Tail(_) => {
                self.offer(Cell::Bucket(Histogram::bucket(duration)), timing, exemplar)
            }
            Plan::Chart(chart) => {
                let (index, bucket) = (self.slots.index(start), Histogram::bucket(duration));
                let slot = &mut self.charts[chart].slots[index];
                slot.add(Slot { calls: 1, sum: duration, max: duration });
                if slot.max == duration {
                    self.offer(Cell::Slot(index), timing, exemplar);
                }
                let (bar, rank) =
                    (&mut self.charts[chart].bars[bucket], (duration, Reverse(start)));
                if *bar <= Some(rank) {
                    *bar = Some(rank);
                    self.offer(Cell::Bucket(bucket), timing, exemplar);
                }
            }
        }
    }

    #[inline(never)]
    fn offer(&mut self, cell: Cell, timing: Timing, exemplar: &impl Fn() -> Exemplar) {
        let rank = (timing.duration, Reverse(timing.start));
        let known = self.cells.get(&(timing.function, cell));
        if known.is_none_or(|known| (known.call.score, Reverse(known.call.start)) <= rank) {
            self.keep(cell, exemplar());
        }
    }

    fn keep(&mut self, cell: Cell, exemplar: Exemplar) {
        let key = (exemplar.call.function, cell);
        if self.cells.get(&key).is_none_or(|known| known.rank() < exemplar.rank()) {
            self.cells.insert(key, exemplar);
        }
    }

    fn add_async(&mut self, span: &AsyncSpan) {
        let (function, duration) = (span.function, span.elapsed());
        let timing = Timing { function, start: span.start - span.queued(), duration };
        self.add(timing, span.cut().is_some(), span.result.as_deref(), &|| Exemplar {
            call: Candidate::of_span(span, duration),
            site: CallSite { function, arguments: span.arguments.clone() },
            result: span.result.clone(),
        });
    }
}

impl Visitor<'_> for Collector<'_> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let (role, log) = (self.roles.of_call(call), self.log);
        if role != Role::Poll {
            let duration = call.duration() + (latest_end(call, log) - call.end);
            let timing = Timing { function: call.function, start: call.start, duration };
            self.add(timing, role == Role::Cut, call.result(), &|| Exemplar {
                call: Candidate::of_call(call, log, duration),
                site: CallSite::of(call),
                result: call.boxed_result(),
            });
        }
    }
}

impl PartVisitor<'_> for Collector<'_> {}
