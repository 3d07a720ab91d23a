//! Calls summed by their whole stack.

mod growing;

pub(crate) use self::growing::GrowingTree;
use crate::pairing::PartVisitor;
use crate::{Call, Callers, Entry, Error, FunctionIndex, Log, View, Visitor};

/// Calls summed by their whole stack. Callers that a filter hides are in it, with nothing summed.
#[derive(Clone, Debug, Default)]
pub struct StackTree {
    /// Callers come before their callees.
    nodes: Vec<StackNode>,
}

/// The calls that have one stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackNode {
    /// The innermost function.
    pub function: FunctionIndex,
    caller: u32,
    /// Complete calls.
    pub calls: u64,
    /// Cut calls. What was seen of them is in the times.
    pub cut: u64,
    /// The sum of their durations.
    pub total_time: u64,
    /// The sum of their self times.
    pub self_time: u64,
    /// The sum of their unknown times.
    pub unknown_time: u64,
}

/// Stands for the caller of an outermost call.
const ROOT: u32 = u32::MAX;

impl StackNode {
    /// The place of its caller's node in [`StackTree::nodes`].
    pub fn caller(&self) -> Option<usize> {
        (self.caller != ROOT).then_some(self.caller as usize)
    }
}

impl StackTree {
    /// The stacks of all threads in `view` together.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let mut parts = view.visit_in_parallel(Builder::default)?.into_iter().map(|part| part.tree);
        let mut tree = parts.next().unwrap_or_default();
        parts.for_each(|part| tree.merge(&part));
        Ok(tree.finish())
    }

    /// Every stack. A caller comes before its callees, and the order is otherwise arbitrary.
    pub fn nodes(&self) -> &[StackNode] {
        &self.nodes
    }

    /// The node at `place` and those of its callers, innermost first.
    pub fn stack(&self, place: usize) -> impl Iterator<Item = &StackNode> {
        std::iter::successors(self.nodes.get(place), |node| self.nodes.get(node.caller()?))
    }

    /// The depth and place of each node, with callees after their caller in the order of names.
    pub fn depth_first(&self, log: &Log) -> Vec<(usize, usize)> {
        self.depth_first_among(log, (0..self.nodes.len()).collect())
    }

    /// The same for the nodes at some places, among which are all their callers.
    pub(crate) fn depth_first_among(
        &self,
        log: &Log,
        mut by_name: Vec<usize>,
    ) -> Vec<(usize, usize)> {
        by_name.sort_by_key(|&place| {
            let StackNode { caller, function, .. } = self.nodes[place];
            (caller, &log.function(function).name, function)
        });
        let callees = |caller: u32| {
            let first = by_name.partition_point(|&place| self.nodes[place].caller < caller);
            by_name[first..]
                .iter()
                .copied()
                .take_while(move |&place| self.nodes[place].caller == caller)
        };
        let (mut order, mut levels) = (Vec::with_capacity(by_name.len()), vec![callees(ROOT)]);
        while let Some(level) = levels.last_mut() {
            match level.next() {
                Some(place) => {
                    order.push((levels.len() - 1, place));
                    levels.push(callees(place as u32));
                }
                None => drop(levels.pop()),
            }
        }
        order
    }
}

#[derive(Default)]
struct Builder {
    tree: GrowingTree,
    /// The nodes of the open calls, as far in as a call was shown.
    open: Vec<u32>,
}

impl Builder {
    #[inline(always)]
    fn push(&mut self, function: FunctionIndex) {
        let place = self.tree.place(self.open.last().copied(), function);
        self.open.push(place);
    }
}

impl Visitor<'_> for Builder {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        while let Some(hidden) = entry.callers().at(self.open.len()) {
            self.push(hidden.function);
        }
        self.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if let Some(place) = self.open.pop() {
            let is_cut = u64::from(call.cut.is_some());
            let times = [call.duration(), call.self_time, call.unknown_time];
            self.tree.add(place, [1 - is_cut, is_cut], times);
        }
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.open.truncate(call.depth);
    }
}

impl PartVisitor<'_> for Builder {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.open.clear();
    }
}
