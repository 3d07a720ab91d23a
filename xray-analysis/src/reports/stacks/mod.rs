//! Calls summed by their whole stack.

mod growing;
mod tree;

pub(crate) use self::growing::GrowingTree;
pub use self::tree::{StackNode, StackTree};
use crate::Error;
use crate::log::FunctionIndex;
use crate::walk::{Call, Callers, Entry, PartVisitor, View, Visitor};

impl StackTree {
    /// The stacks of all threads in `view` together.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let mut parts = view.visit_in_parallel(Builder::default)?.into_iter().map(|part| part.tree);
        let mut tree = parts.next().unwrap_or_default();
        parts.for_each(|part| tree.merge(&part));
        Ok(tree.finish())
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
        let index = self.tree.node(self.open.last().copied(), function);
        self.open.push(index);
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
        if let Some(index) = self.open.pop() {
            let is_cut = u64::from(call.cut.is_some());
            self.tree.add(index, 1 - is_cut, is_cut, call.times);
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
