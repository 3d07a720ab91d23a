//! The walks that find the node of each call. A [`Measure`] says what a call adds to its node.

use super::growing::GrowingTree;
use super::tree::StackTree;
use crate::Error;
use crate::log::{FunctionIndex, ThreadIndex};
use crate::reports::stats::DroppedCalls;
use crate::walk::{
    AsyncSpan, Call, Callers, Entry, PartVisitor, ShortCalls, StateSpan, Times, View, Visitor,
};

/// What a tree sums. Each worker has its own.
pub(super) trait Measure: Send + Sized {
    /// Adds a call or a poll to the node at `index`.
    fn add_call(&mut self, tree: &mut GrowingTree, index: u32, call: &Call<'_>);

    fn add_span(&mut self, _: &StateSpan<'_>) {}

    fn end_part(&mut self, _: ThreadIndex, _is_whole_thread: bool) {}

    fn finish(self, _: &mut GrowingTree) {}
}

/// `async_times` gives what each whole async call adds to its node, if anything.
pub(super) fn tree<M: Measure>(
    view: &View<'_>,
    measure: impl Fn() -> M + Sync,
    async_times: Option<fn(&AsyncSpan) -> Times>,
) -> Result<StackTree, Error> {
    let (mut dropped, mut parts) = (DroppedCalls::by_budget(view), Vec::new());
    let tree = GrowingTree::default;
    let start = || Builder {
        tree: tree(),
        open: Vec::new(),
        measure: measure(),
        dropped: DroppedCalls::default(),
    };
    for mut part in view.visit_in_parallel(start)? {
        dropped.merge(part.dropped, view);
        part.measure.finish(&mut part.tree);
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

struct Builder<M> {
    measure: M,
    dropped: DroppedCalls,
    tree: GrowingTree,
    /// The nodes of the open calls, as far in as a call was shown.
    open: Vec<u32>,
}

impl<M> Builder<M> {
    #[inline(always)]
    fn push(&mut self, function: FunctionIndex) {
        let index = self.tree.node(self.open.last().copied(), function);
        self.open.push(index);
    }
}

impl<M: Measure> Visitor<'_> for Builder<M> {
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
            self.measure.add_call(&mut self.tree, index, call);
        }
    }

    fn state(&mut self, span: &StateSpan<'_>, _: Callers<'_>) {
        self.measure.add_span(span);
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.dropped.add(short);
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.open.truncate(call.depth);
    }
}

impl<M: Measure> PartVisitor<'_> for Builder<M> {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.open.clear();
    }

    fn end_part(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        self.measure.end_part(thread, is_whole_thread);
    }
}
