//! Stacks of crates, and the sums of each crate.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::growing::GrowingTree;
use super::tree::{CpuSide, StackTree};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::reports::stats::Figure;
use crate::walk::{Times, View};

/// The calls of one crate's functions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrateRow<'log> {
    /// See [`crate::Function::crate_name`].
    pub name: Option<&'log str>,
    /// The sum of its functions' self times.
    pub self_time: Figure,
    /// The part of that on the CPU, if the log says.
    pub cpu: Option<Figure>,
    /// Its complete calls.
    pub calls: Figure,
    /// How many of its functions have calls.
    pub functions: Figure,
}

#[derive(Default)]
struct Sums {
    own: u64,
    cpu: Times,
    calls: u64,
    functions: HashSet<FunctionIndex>,
    lacks_time: bool,
    lacks_calls: bool,
}

impl<'log> CrateRow<'log> {
    /// A row for each crate that has calls in `view`, in the order of names.
    pub fn all(view: &View<'log>) -> Result<Vec<Self>, Error> {
        let stacks = |side: Option<_>| {
            side.map_or_else(|| StackTree::of(view), |it| StackTree::of_cpu(view, it))
        };
        Self::of_stacks(view.log(), stacks, |function| view.chooses(function))
    }

    /// The same of the `stacks` of all time, and of that on one side of the CPU.
    pub(crate) fn of_stacks(
        log: &'log Log,
        stacks: impl Fn(Option<CpuSide>) -> Result<StackTree, Error>,
        is_chosen: impl Fn(FunctionIndex) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let (tree, crates) = (stacks(None)?, representatives(log));
        let mut all = BTreeMap::<FunctionIndex, Sums>::new();
        for node in tree.nodes().iter().filter(|node| node.calls + node.cut > 0) {
            let sums = all.entry(crates[node.function.get()]).or_default();
            sums.own = sums.own.saturating_add(node.times.own);
            sums.calls += node.calls;
            sums.functions.insert(node.function);
        }
        for (function, dropped) in tree.dropped.iter().filter(|it| is_chosen(it.0)) {
            let sums = all.entry(crates[function.get()]).or_default();
            sums.calls = sums.calls.saturating_add(dropped.calls);
            sums.functions.extend((dropped.calls > 0).then_some(function));
            sums.lacks_time = true;
            sums.lacks_calls |= dropped.is_uncounted();
        }
        if log.has_cpu_times() {
            for node in stacks(Some(CpuSide::On))?.nodes() {
                all.entry(crates[node.function.get()]).and_modify(|sums| sums.cpu += node.times);
            }
        }
        let row = |(function, sums): (FunctionIndex, Sums)| {
            // As in an account, doubt about a twentieth of the CPU time or less is passed over.
            let lacks_cpu = sums.lacks_time || sums.cpu.unknown > sums.cpu.own / 20;
            let has_cpu = log.has_cpu_times() && (sums.cpu.own > 0 || !lacks_cpu);
            Self {
                name: log.function(function).crate_name(),
                self_time: Figure::at_least_if(sums.lacks_time, sums.own),
                cpu: has_cpu.then(|| Figure::at_least_if(lacks_cpu, sums.cpu.own)),
                calls: Figure::at_least_if(sums.lacks_calls, sums.calls),
                functions: Figure::at_least_if(sums.lacks_calls, sums.functions.len() as u64),
            }
        };
        let mut rows = Vec::from_iter(all.into_iter().map(row));
        rows.sort_by_key(|row| row.name);
        Ok(rows)
    }
}

impl StackTree {
    /// The same stacks with a frame for each run of calls inside one crate. A node has the calls
    /// that enter its crate, and its self time is as wide as a flame graph draws it.
    pub fn by_crate(&self, log: &Log) -> Self {
        let (crates, mut tree) = (representatives(log), GrowingTree::default());
        let mut merged = Vec::<(FunctionIndex, u32)>::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let (own_crate, caller) =
                (crates[node.function.get()], node.caller().map(|it| merged[it]));
            let times = Times { own: node.own_width(), ..node.times };
            let (index, calls, cut, times) = match caller {
                Some((same, index)) if same == own_crate => {
                    (index, 0, 0, Times { total: 0, ..times })
                }
                _ => (tree.node(caller.map(|it| it.1), own_crate), node.calls, node.cut, times),
            };
            tree.add(index, calls, cut, times);
            merged.push((own_crate, index));
        }
        let dropped = self.dropped.grouped(|function| crates[function.get()]);
        Self { nodes: tree.finish().nodes, dropped, is_by_crate: true, ..*self }
    }
}

/// For each function, the first function of its crate, which stands for that crate.
fn representatives(log: &Log) -> Vec<FunctionIndex> {
    let mut first = HashMap::default();
    let functions = (0..).map(FunctionIndex).zip(log.functions());
    functions
        .map(|(index, function)| *first.entry(function.crate_name()).or_insert(index))
        .collect()
}
