//! Calls summed by their whole stack.

mod growing;
mod tree;

pub(crate) use self::growing::GrowingTree;
pub use self::tree::{CpuSide, StackNode, StackTree};
use super::stats::DroppedCalls;
use crate::Error;
use crate::log::FunctionIndex;
use crate::walk::{
    AsyncSpan, Call, Callers, Entry, PartVisitor, Role, Roles, ShortCalls, StateTimes, Times, View,
    Visitor,
};

impl StackTree {
    /// The stacks of all threads in `view` together.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let roles = Roles::of(view);
        Self::build(
            view,
            #[inline(always)]
            |tree, index, call| {
                let role = roles.of_call(call);
                if role != Role::Poll {
                    let is_cut = u64::from(role == Role::Cut);
                    tree.add(index, 1 - is_cut, is_cut, call.times);
                }
            },
            Some(|span| span.times),
        )
    }

    /// The same stacks with only the time on one side of the CPU, as self time and unknown time.
    pub fn of_cpu(view: &View<'_>, side: CpuSide) -> Result<Self, Error> {
        let log = view.log();
        if !log.has_cpu_times() {
            return Err(Error::NoCpuTimes);
        }
        let add_call = |tree: &mut GrowingTree, index, call: &Call<'_>| {
            let time = call.times.outside_callees();
            let states = match log.is_sampled(call.thread) {
                true => call.own_states().unwrap_or_default(),
                false => StateTimes::all_unknown(time),
            };
            let own = match side {
                CpuSide::On => states.on_cpu(time),
                CpuSide::Off => states.off_cpu(),
            };
            tree.add(index, 0, 0, Times { total: 0, own, unknown: states.unknown });
        };
        let waits: AsyncTimes = |span| Times { total: 0, ..span.between_polls };
        let tree = Self::build(view, add_call, (side == CpuSide::Off).then_some(waits))?;
        Ok(Self { side: Some(side), ..tree })
    }

    /// `add_call` adds a call or a poll to the node at an index.
    fn build(
        view: &View<'_>,
        add_call: impl Fn(&mut GrowingTree, u32, &Call<'_>) + Sync,
        async_times: Option<AsyncTimes>,
    ) -> Result<Self, Error> {
        let (mut dropped, mut parts) = (DroppedCalls::default(), Vec::new());
        let tree = GrowingTree::default;
        let start = || Builder {
            tree: tree(),
            open: Vec::new(),
            add_call: &add_call,
            dropped: DroppedCalls::default(),
        };
        for part in view.visit_in_parallel(start)? {
            dropped.merge(part.dropped, view);
            parts.push(part.tree);
        }
        if let Some(times) = async_times {
            let add = |tree: &mut GrowingTree, span: &AsyncSpan| tree.add_async(span, times(span));
            parts.extend(view.async_calls_with_stacks(tree, Some(GrowingTree::node), add)?);
        }
        let mut parts = parts.into_iter();
        let mut tree = parts.next().unwrap_or_default();
        parts.for_each(|part| tree.merge(&part));
        Ok(StackTree { dropped, counts_polls: view.counts_polls(), ..tree.finish() })
    }
}

/// The times that a whole async call adds to its node.
type AsyncTimes = fn(&AsyncSpan) -> Times;

struct Builder<'a, F> {
    add_call: &'a F,
    dropped: DroppedCalls,
    tree: GrowingTree,
    /// The nodes of the open calls, as far in as a call was shown.
    open: Vec<u32>,
}

impl<F> Builder<'_, F> {
    #[inline(always)]
    fn push(&mut self, function: FunctionIndex) {
        let index = self.tree.node(self.open.last().copied(), function);
        self.open.push(index);
    }
}

impl<F: Fn(&mut GrowingTree, u32, &Call<'_>)> Visitor<'_> for Builder<'_, F> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        while let Some(hidden) = entry.callers().at(self.open.len()) {
            self.push(hidden.function);
        }
        self.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if let Some(index) = self.open.pop() {
            (self.add_call)(&mut self.tree, index, call);
        }
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.dropped.add(short);
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.open.truncate(call.depth);
    }
}

impl<F: Fn(&mut GrowingTree, u32, &Call<'_>) + Sync> PartVisitor<'_> for Builder<'_, F> {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.open.clear();
    }
}
