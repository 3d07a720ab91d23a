//! The finished tree of stacks.

use crate::log::{FunctionIndex, Log};
use crate::reports::stats::DroppedCalls;
use crate::walk::Times;

/// Calls summed by their whole stack. Callers that a filter hides are in it, with nothing summed.
#[derive(Clone, Debug, Default)]
pub struct StackTree {
    /// Callers come before their callees.
    pub(crate) nodes: Vec<StackNode>,
    /// The log does not have the stacks of these calls.
    pub(crate) dropped: DroppedCalls,
    /// The figures of an async function are about its polls, and not its whole calls.
    pub counts_polls: bool,
    /// Each node stands for the whole crate of its function.
    pub is_by_crate: bool,
    /// It has only the time on this side of the CPU.
    pub side: Option<CpuSide>,
}

/// One of the two parts of a call's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuSide {
    /// It ran.
    On,
    /// It was blocked or preempted, or was an async call between two polls.
    Off,
}

/// The calls that have one stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackNode {
    /// The innermost function.
    pub function: FunctionIndex,
    pub(super) caller: u32,
    /// Complete calls.
    pub calls: u64,
    /// Cut calls. What was seen of them is in the times.
    pub cut: u64,
    /// The sums of their times.
    pub times: Times,
    /// The waits of the async calls that they polled from start to end, as `block_on` does.
    pub(super) awaited: u64,
}

/// Stands for the caller of an outermost call.
pub(super) const ROOT: u32 = u32::MAX;

impl StackNode {
    /// Its own part of a flame graph. Time that is under an async callee is not drawn twice.
    pub(crate) fn own_width(&self) -> u64 {
        self.times.own.saturating_sub(self.awaited)
    }

    /// The index of its caller's node in [`StackTree::nodes`].
    pub fn caller(&self) -> Option<usize> {
        (self.caller != ROOT).then_some(self.caller as usize)
    }
}

impl StackTree {
    /// Every stack. A caller comes before its callees, and the order is otherwise arbitrary.
    pub fn nodes(&self) -> &[StackNode] {
        &self.nodes
    }

    /// Whether the budget dropped `function` for a time. The stacks that have it then lack the calls
    /// of that time, and its callees are under its callers.
    pub fn is_partial(&self, function: FunctionIndex) -> bool {
        self.dropped.get(function).by_budget
    }

    /// The node at `index` and those of its callers, innermost first.
    pub fn stack(&self, index: usize) -> impl Iterator<Item = &StackNode> {
        std::iter::successors(self.nodes.get(index), |node| self.nodes.get(node.caller()?))
    }

    /// The depth and index of each node, with callees after their caller in the order of names.
    pub fn depth_first(&self, log: &Log) -> Vec<(usize, usize)> {
        self.depth_first_among(log, (0..self.nodes.len()).collect())
    }

    /// The same for the nodes at some indexes, among which are all their callers.
    pub(crate) fn depth_first_among(
        &self,
        log: &Log,
        mut by_name: Vec<usize>,
    ) -> Vec<(usize, usize)> {
        by_name.sort_by_key(|&index| {
            let StackNode { caller, function, .. } = self.nodes[index];
            (caller, &log.function(function).name, function)
        });
        let callees = |caller: u32| {
            let first = by_name.partition_point(|&index| self.nodes[index].caller < caller);
            by_name[first..]
                .iter()
                .copied()
                .take_while(move |&index| self.nodes[index].caller == caller)
        };
        let (mut order, mut levels) = (Vec::with_capacity(by_name.len()), vec![callees(ROOT)]);
        while let Some(level) = levels.last_mut() {
            match level.next() {
                Some(index) => {
                    order.push((levels.len() - 1, index));
                    levels.push(callees(index as u32));
                }
                None => drop(levels.pop()),
            }
        }
        order
    }
}
