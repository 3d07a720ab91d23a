//! What a report that sums calls is to do with each.

use super::view::View;
use super::visitor::Call;
use crate::log::FunctionIndex;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Its duration is exact.
    Complete,
    /// Its duration is a lower bound.
    Cut,
    /// It is a poll, and is left to the pass over whole async calls.
    Poll,
}

/// For each function, whether its calls are taken whole. It is empty if none are.
pub(crate) struct Roles(Vec<bool>);

impl Roles {
    pub(crate) fn of(view: &View<'_>) -> Self {
        let functions = if view.counts_polls() { &[] } else { view.log().functions() };
        let len =
            functions.iter().rposition(|function| function.is_async).map_or(0, |last| last + 1);
        Self(functions[..len].iter().map(|function| function.is_async).collect())
    }

    #[inline(always)]
    pub(crate) fn is_whole(&self, function: FunctionIndex) -> bool {
        self.0.get(function.get()) == Some(&true)
    }

    /// A poll whose link is missing cannot be joined to its call, and so stands for a cut one.
    #[inline(always)]
    pub(crate) fn of_call(&self, call: &Call<'_>) -> Role {
        match self.is_whole(call.function) {
            false if call.cut.is_none() => Role::Complete,
            true if call.poll().is_some() => Role::Poll,
            _ => Role::Cut,
        }
    }
}
