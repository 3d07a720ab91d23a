//! Stacks with their calls and all of their time.

use super::build::{self, Measure};
use super::growing::GrowingTree;
use super::tree::StackTree;
use crate::Error;
use crate::walk::{Call, Role, Roles, View};

impl StackTree {
    /// The stacks of all threads in `view` together.
    pub fn of(view: &View<'_>) -> Result<Self, Error> {
        let roles = Roles::of(view);
        build::tree(view, || WallTime(&roles), Some(|span| span.times))
    }
}

struct WallTime<'a>(&'a Roles);

impl Measure for WallTime<'_> {
    #[inline(always)]
    fn add_call(&mut self, tree: &mut GrowingTree, index: u32, call: &Call<'_>) {
        let role = self.0.of_call(call);
        if role != Role::Poll {
            let is_cut = u64::from(role == Role::Cut);
            tree.add(index, 1 - is_cut, is_cut, call.times);
        }
    }
}
