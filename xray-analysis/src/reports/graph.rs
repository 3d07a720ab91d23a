//! Who calls whom, how often and for how long.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::stats::{Distribution, Resolution, Series, Statistic, Statistics};
use crate::Error;
use crate::log::FunctionIndex;
use crate::walk::{Call, PartVisitor, View, Visitor};

/// Who calls whom, with the durations of the complete calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallGraph {
    /// The calls from one function to another.
    pub edges: BTreeMap<Edge, Statistics>,
    /// The calls of each function that an edge starts or ends at.
    pub functions: BTreeMap<FunctionIndex, Statistics>,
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
fn edge_key(call: &Call<'_>) -> u64 {
    key(call.callers().innermost().map_or(NO_CALLER, |caller| caller.function.0), call.function)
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
        let series_per_function =
            usize::from(edges) * CALLERS_PER_FUNCTION + usize::from(functions);
        let series = view.log().called_functions() * series_per_function * view.workers();
        let resolution =
            Resolution::new(series, view.most_calls() * (u64::from(edges) + u64::from(functions)));
        let wanted = Percentiles { edges, functions, resolution };

        let mut series = Series::new(resolution);
        for part in view.visit_in_parallel(|| EdgeTally { wanted, series: HashMap::default() })? {
            part.series.into_iter().for_each(|(key, part)| series.add(key, part));
        }
        let is_wanted = |key: u64, statistic| {
            if (key >> 32) as u32 == ANY_CALLER { of_functions } else { of_edges }
                .contains(&statistic)
        };
        let statistics = series.settle(view, is_wanted, |sieve| {
            sieve.sift_calls(view, |sieve, call| {
                if edges {
                    sieve.add(edge_key(call), call.duration());
                }
                if functions {
                    sieve.add(key(ANY_CALLER, call.function), call.duration());
                }
            })
        })?;

        let mut graph = Self::default();
        for (key, summary) in statistics {
            let (caller, callee) = ((key >> 32) as u32, FunctionIndex(key as u32));
            let of_callee = graph.functions.entry(callee).or_default();
            if caller == ANY_CALLER {
                *of_callee = summary;
                continue;
            }
            if !functions {
                of_callee.add_totals(&summary);
            }
            let caller = (caller != NO_CALLER).then_some(FunctionIndex(caller));
            if let Some(caller) = caller {
                graph.functions.entry(caller).or_default();
            }
            graph.edges.insert(Edge { caller, callee }, summary);
        }
        Ok(graph)
    }
}

#[derive(Clone, Copy)]
struct Percentiles {
    edges: bool,
    functions: bool,
    resolution: Resolution,
}

struct EdgeTally {
    wanted: Percentiles,
    series: HashMap<u64, Distribution>,
}

impl Visitor<'_> for EdgeTally {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Percentiles { edges, functions, resolution } = self.wanted;
        // A cut call has no duration to count, but its edge keeps the graph in one piece.
        let edge = self.series.entry(edge_key(call)).or_default();
        if call.cut.is_some() {
            return;
        }
        if edges {
            edge.add(call.duration(), resolution)
        } else {
            edge.add_to_totals(call.duration())
        }
        if functions {
            self.series
                .entry(key(ANY_CALLER, call.function))
                .or_default()
                .add(call.duration(), resolution);
        }
    }
}

impl PartVisitor<'_> for EdgeTally {}
