//! Calls summed by their whole stack.

mod growing;
mod tree;

pub(crate) use self::growing::GrowingTree;
pub use self::tree::{StackNode, StackTree};
use super::stats::DroppedCalls;
use crate::Error;
use crate::log::FunctionIndex;
use crate::walk::{Call, Callers, Entry, PartVisitor, Role, Roles, ShortCalls, View, Visitor};

impl StackTree {
    /// The stacks of all threads in `view` together.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let (roles, mut dropped, mut parts) =
            (Roles::of(view), DroppedCalls::default(), Vec::new());
        let tree = GrowingTree::default;
        let start = || Builder {
            tree: tree(),
            open: Vec::new(),
            roles: &roles,
            dropped: DroppedCalls::default(),
        };
        for part in view.visit_in_parallel(start)? {
            dropped.merge(part.dropped, view);
            parts.push(part.tree);
        }
        parts.extend(view.async_calls_with_stacks(
            tree,
            Some(GrowingTree::node),
            GrowingTree::add_async,
        )?);
        let mut parts = parts.into_iter();
        let mut tree = parts.next().unwrap_or_default();
        parts.for_each(|part| tree.merge(&part));
        Ok(StackTree { dropped, counts_polls: view.counts_polls(), ..tree.finish() })
    }
}

struct Builder<'a> {
    roles: &'a Roles,
    dropped: DroppedCalls,
    tree: GrowingTree,
    /// The nodes of the open calls, as far in as a call was shown.
    open: Vec<u32>,
}

impl Builder<'_> {
    #[inline(always)]
    fn push(&mut self, function: FunctionIndex) {
        let index = self.tree.node(self.open.last().copied(), function);
        self.open.push(index);
    }
}

impl Visitor<'_> for Builder<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        while let Some(hidden) = entry.callers().at(self.open.len()) {
            self.push(hidden.function);
        }
        self.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let role = self.roles.of_call(call);
        if let Some(index) = self.open.pop().filter(|_| role != Role::Poll) {
            let is_cut = u64::from(role == Role::Cut);
            self.tree.add(index, 1 - is_cut, is_cut, call.times);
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

impl PartVisitor<'_> for Builder<'_> {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.open.clear();
    }
}
