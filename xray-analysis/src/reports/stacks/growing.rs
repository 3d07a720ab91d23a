//! A [`StackTree`] while calls are being added to it.
//!
//! A large tree does not fit the cache, so all that a call needs of its node is in one cache line.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::tree::{ROOT, StackNode, StackTree};
use crate::log::FunctionIndex;
use crate::walk::{AsyncSpan, Times};

/// The index of no node.
const NOWHERE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct GrowingTree {
    /// Callers come before their callees.
    packed: Vec<PackedNode>,
    /// The indexes of the nodes that are not among their callers' first callees.
    indexes: HashMap<(u32, FunctionIndex), u32>,
    /// Few nodes have any of these.
    rare: HashMap<u32, RareSums>,
}

#[derive(Clone, Copy, Default)]
struct RareSums {
    cut: u64,
    times: Times,
    awaited: u64,
}

#[repr(align(64))]
struct PackedNode {
    function: FunctionIndex,
    caller: u32,
    calls: u64,
    total_time: u64,
    self_time: u64,
    /// The functions and indexes of its first few callees, which are usually all.
    first_callees: [(u32, u32); 4],
}

impl GrowingTree {
    /// The index of the node for a call of `function` from the node at `caller`, which is added if
    /// it is new.
    #[inline(always)]
    pub(crate) fn node(&mut self, caller: Option<u32>, function: FunctionIndex) -> u32 {
        let caller = caller.unwrap_or(ROOT);
        let first = self.packed.get(caller as usize).map_or(NOWHERE, |node| {
            let index =
                |&(callee, index)| select_unpredictable(callee == function.0, index, NOWHERE);
            node.first_callees.iter().map(index).fold(NOWHERE, u32::min)
        });
        if first != NOWHERE {
            return first;
        }
        match self.indexes.get(&(caller, function)) {
            Some(&index) => index,
            None => self.grow(caller, function),
        }
    }

    #[inline(never)]
    fn grow(&mut self, caller: u32, function: FunctionIndex) -> u32 {
        let index = self.packed.len() as u32;
        let callees = self.packed.get_mut(caller as usize).map(|node| &mut node.first_callees);
        match callees.into_iter().flatten().find(|callee| callee.1 == NOWHERE) {
            Some(vacant) => *vacant = (function.0, index),
            None => drop(self.indexes.insert((caller, function), index)),
        }
        let (calls, total_time, self_time, first_callees) = (0, 0, 0, [(0, NOWHERE); 4]);
        self.packed.push(PackedNode {
            function,
            caller,
            calls,
            total_time,
            self_time,
            first_callees,
        });
        index
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, index: u32, calls: u64, cut: u64, times: Times) {
        let node = &mut self.packed[index as usize];
        node.calls += calls;
        node.total_time = node.total_time.saturating_add(times.total);
        node.self_time = node.self_time.saturating_add(times.own);
        if cut > 0 || times.rare().is_some() {
            self.add_rare(index, cut, times.rare().unwrap_or_default());
        }
    }

    #[cold]
    fn add_rare(&mut self, index: u32, cut: u64, times: Times) {
        let sums = self.rare.entry(index).or_default();
        sums.cut += cut;
        sums.times += times;
    }

    /// Adds `times` of a whole async call, whose stack is a node of this tree.
    pub(super) fn add_async(&mut self, span: &AsyncSpan, times: Times) {
        let Some(index) = span.position.stack else { return };
        let is_cut = u64::from(span.cut().is_some());
        self.add(index, 1 - is_cut, is_cut, times);
        self.add_awaited(self.packed[index as usize].caller, span.awaited_by_caller);
    }

    pub(crate) fn add_awaited(&mut self, index: u32, time: u64) {
        if time > 0 {
            let sums = self.rare.entry(index).or_default();
            sums.awaited = sums.awaited.saturating_add(time);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let mut indexes = Vec::with_capacity(other.packed.len());
        for node in other.nodes() {
            let index = self.node(node.caller().map(|caller| indexes[caller]), node.function);
            self.add(index, node.calls, node.cut, node.times);
            self.add_awaited(index, node.awaited);
            indexes.push(index);
        }
    }

    pub(crate) fn finish(self) -> StackTree {
        StackTree { nodes: self.nodes().collect(), ..StackTree::default() }
    }

    fn nodes(&self) -> impl Iterator<Item = StackNode> {
        self.packed.iter().enumerate().map(|(index, node)| {
            let &PackedNode { function, caller, calls, total_time, self_time, .. } = node;
            let RareSums { cut, times: rare, awaited } =
                self.rare.get(&(index as u32)).copied().unwrap_or_default();
            StackNode {
                function,
                caller,
                calls,
                cut,
                times: Times { total: total_time, own: self_time, ..rare },
                awaited,
            }
        })
    }
}
