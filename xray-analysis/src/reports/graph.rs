//! Who calls whom, how often and for how long.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::stats::{
    Distribution, DroppedCalls, Resolution, Series, SeriesSieve, Statistic, Statistics,
};
use crate::Error;
use crate::log::FunctionIndex;
use crate::walk::{AsyncSpan, Call, PartVisitor, Role, Roles, ShortCalls, View, Visitor};

/// Who calls whom, with the durations of the complete calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallGraph {
    /// The calls from one function to another.
    pub edges: BTreeMap<Edge, Statistics>,
    /// The calls of each function that an edge starts or ends at.
    pub functions: BTreeMap<FunctionIndex, Statistics>,
    /// The functions that the budget dropped for a time, whether or not they have calls.
    pub partial: Vec<FunctionIndex>,
    /// The figures of an async function are about its polls, and not its whole calls.
    pub counts_polls: bool,
}

/// A caller and its callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// It is `None` for an outermost call.
    pub caller: Option<FunctionIndex>,
    /// What it calls.
    pub callee: FunctionIndex,
}

/// A series of durations is keyed by its callee, and by its caller's index or one of these.
const NO_CALLER: u32 = u32::MAX;
const ANY_CALLER: u32 = u32::MAX - 1;
/// A guess, for sharing out memory before the edges are known.
const CALLERS_PER_FUNCTION: usize = 3;

#[inline(always)]
fn key(caller: u32, callee: FunctionIndex) -> u64 {
    u64::from(caller) << 32 | u64::from(callee.0)
}

#[inline(always)]
fn edge_key(caller: Option<FunctionIndex>, callee: FunctionIndex) -> u64 {
    key(caller.map_or(NO_CALLER, |caller| caller.0), callee)
}

#[inline(always)]
fn caller_of(call: &Call<'_>) -> Option<FunctionIndex> {
    call.callers().innermost().map(|caller| caller.function)
}

impl CallGraph {
    /// The graph of the calls in `view`. A percentile can take further passes, so it is 0 unless it
    /// is among the statistics wanted of the edges, or of the functions.
    pub fn of(
        view: &View<'_>,
        of_edges: &[Statistic],
        of_functions: &[Statistic],
    ) -> Result<Self, Error> {
        let has_percentile =
            |wanted: &[Statistic]| wanted.iter().any(|wanted| wanted.is_percentile());
        let (edges, functions) = (has_percentile(of_edges), has_percentile(of_functions));
        let is_wanted = |key: u64, statistic| {
            if (key >> 32) as u32 == ANY_CALLER { of_functions } else { of_edges }
                .contains(&statistic)
        };
        let series_per_function =
            usize::from(edges) * CALLERS_PER_FUNCTION + usize::from(functions);
        let series_per_call = usize::from(edges) + usize::from(functions);
        let (roles, mut dropped) = (Roles::of(view), DroppedCalls::by_budget(view));

        let series = view.log().called_functions() * series_per_function * view.workers();
        let resolution = Resolution::new(series, view.most_calls() * series_per_call as u64);
        let wanted = Percentiles { edges, functions, resolution };
        let mut parts = view.visit_in_parallel(|| EdgeTally::new(wanted, &roles))?;
        parts.iter_mut().for_each(|part| dropped.merge(std::mem::take(&mut part.dropped), view));
        let plain = wanted.series(parts, &dropped).settle(view, is_wanted, |sieve| {
            sieve.sift_calls(
                view,
                #[inline(always)]
                |sieve, call| wanted.sift(sieve, caller_of(call), call.function, call.duration()),
            )
        })?;

        let wanted =
            Percentiles { resolution: Series::async_resolution(view, series_per_call), ..wanted };
        let parts = view.async_calls_in_parallel(
            || EdgeTally::new(wanted, &roles),
            |tally, span| {
                tally.add(
                    span.position.caller,
                    span.function,
                    span.cut().is_none().then(|| span.elapsed()),
                )
            },
        )?;
        let sift = |sieve: &mut SeriesSieve<'_>, span: &AsyncSpan| {
            if span.cut().is_none() {
                wanted.sift(sieve, span.position.caller, span.function, span.elapsed());
            }
        };
        let whole = wanted.series(parts, &dropped).settle(view, is_wanted, |sieve| {
            view.async_calls_in_parallel(|| sieve.clone(), sift)
        })?;

        let partial = dropped.iter().filter(|(_, it)| it.by_budget).map(|it| it.0).collect();
        let mut graph = Self { partial, counts_polls: view.counts_polls(), ..Self::default() };
        graph.add(plain.into_iter().chain(whole), &dropped);
        Ok(graph)
    }

    /// A later series of an edge replaces an earlier, which can only have had cut calls.
    fn add(&mut self, series: impl Iterator<Item = (u64, Statistics)>, dropped: &DroppedCalls) {
        let mut with_percentiles = Vec::new();
        for (key, statistics) in series {
            let (caller, callee) = ((key >> 32) as u32, FunctionIndex(key as u32));
            if caller == ANY_CALLER {
                with_percentiles.push((callee, statistics));
                continue;
            }
            self.functions.entry(callee).or_default().add_totals(&statistics);
            let caller = (caller != NO_CALLER).then_some(FunctionIndex(caller));
            if let Some(caller) = caller {
                self.functions.entry(caller).or_default();
            }
            // The log does not have the callers of dropped calls.
            let mut lacking = dropped.get(callee).of_part();
            lacking.by_budget |= caller.is_some_and(|caller| dropped.get(caller).by_budget);
            self.edges.insert(Edge { caller, callee }, statistics.with_dropped(lacking));
        }
        dropped.functions().for_each(|function| _ = self.functions.entry(function).or_default());
        for (&function, statistics) in &mut self.functions {
            *statistics = statistics.with_dropped(dropped.get(function));
        }
        self.functions.extend(with_percentiles);
    }
}

/// Which series need their percentiles.
#[derive(Clone, Copy)]
struct Percentiles {
    edges: bool,
    functions: bool,
    resolution: Resolution,
}

impl Percentiles {
    fn series(self, parts: Vec<EdgeTally<'_>>, dropped: &DroppedCalls) -> Series {
        let mut series = Series::new(self.resolution);
        for (key, part) in parts.into_iter().flat_map(|part| part.series) {
            series.add(key, part);
            if (key >> 32) as u32 == ANY_CALLER {
                series.set_dropped(key, dropped.get(FunctionIndex(key as u32)));
            }
        }
        series
    }

    #[inline(always)]
    fn sift(
        self,
        sieve: &mut SeriesSieve<'_>,
        caller: Option<FunctionIndex>,
        callee: FunctionIndex,
        duration: u64,
    ) {
        if self.edges {
            sieve.add(edge_key(caller, callee), duration);
        }
        if self.functions {
            sieve.add(key(ANY_CALLER, callee), duration);
        }
    }
}

struct EdgeTally<'a> {
    wanted: Percentiles,
    roles: &'a Roles,
    series: HashMap<u64, Distribution>,
    dropped: DroppedCalls,
}

impl<'a> EdgeTally<'a> {
    fn new(wanted: Percentiles, roles: &'a Roles) -> Self {
        Self { wanted, roles, series: HashMap::default(), dropped: DroppedCalls::default() }
    }

    /// A cut call has no duration to count, but its edge keeps the graph in one piece.
    #[inline(always)]
    fn add(&mut self, caller: Option<FunctionIndex>, callee: FunctionIndex, duration: Option<u64>) {
        let Percentiles { edges, functions, resolution } = self.wanted;
        let edge = self.series.entry(edge_key(caller, callee)).or_default();
        let Some(duration) = duration else { return };
        if edges {
            edge.add(duration, resolution)
        } else {
            edge.add_to_totals(duration)
        };
        if functions {
            self.series.entry(key(ANY_CALLER, callee)).or_default().add(duration, resolution);
        }
    }
}

impl Visitor<'_> for EdgeTally<'_> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let role = self.roles.of_call(call);
        if role != Role::Poll {
            self.add(
                caller_of(call),
                call.function,
                (role == Role::Complete).then(|| call.duration()),
            );
        }
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.dropped.add(short);
    }
}

impl PartVisitor<'_> for EdgeTally<'_> {}
