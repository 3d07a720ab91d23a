//! The async calls that a log's `pending` notes tell of, as a tree.

use xray_fmt::{Argument, AsyncCall};

use super::polls::StackNumbers;
use super::span::{AsyncSpan, OldCallee, Position};
use crate::log::{FunctionIndex, Log, Source};
use crate::walk::filter::Selection;

/// How far out a call of the same function is looked for, so that a deep chain takes linear time.
const LONGEST_RECURSION: usize = 256;

/// A call that was waiting when its log ended.
pub(super) struct NotedCall<'log> {
    pub(super) function: FunctionIndex,
    pub(super) id: AsyncCall,
    pub(super) next_poll: u16,
    pub(super) arguments: &'log [Argument],
    pub(super) position: Position,
    pub(super) old_callee: Option<OldCallee>,
    pub(super) is_shown: bool,
    is_in_scope: bool,
    depth: usize,
}

/// The noted calls of `source`, in the order of their starts.
pub(super) fn noted_calls<'log>(
    log: &Log,
    source: &'log Source,
    selection: Option<&Selection>,
    stack_numbers: Option<StackNumbers<'_>>,
) -> Vec<NotedCall<'log>> {
    let mut calls = Vec::<NotedCall<'_>>::with_capacity(source.pending.len());
    for (index, note) in source.pending.iter().enumerate() {
        let (function, arguments) =
            (FunctionIndex(source.function_indexes.get(note.function)), &note.arguments);
        let id = AsyncCall { started: source.shared_time(note.call.started), ..note.call };
        let parent = note.parent.map(|parent| &calls[parent]);
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        let is_in_scope = parent.is_some_and(|parent| parent.is_in_scope)
            || selection.is_none_or(|it| it.noted_opens_scope(log, function, id, arguments));
        let is_shown = is_in_scope && selection.is_none_or(|it| it.shows_noted(function, depth));
        let mut outer = ancestors(source, index).take(LONGEST_RECURSION).map(|index| &calls[index]);
        let position = Position {
            caller: parent.map(|parent| parent.function),
            is_recursive: outer.any(|outer| outer.function == function && outer.is_shown),
            stack: stack_numbers
                .map(|numbers| numbers(parent.and_then(|it| it.position.stack), function)),
        };
        let (next_poll, old_callee) = (note.next_poll, None);
        calls.push(NotedCall {
            function,
            id,
            next_poll,
            arguments,
            position,
            old_callee,
            is_shown,
            is_in_scope,
            depth,
        });
    }
    for (index, note) in source.pending.iter().enumerate().rev() {
        let NotedCall { function, id, old_callee, .. } = calls[index];
        if let Some(parent) = note.parent {
            let callee = OldCallee::new(function, id.started, old_callee);
            calls[parent].old_callee = Some(callee.or_older(calls[parent].old_callee));
        }
    }
    calls
}

/// The indexes of the calls around the one at `index`, innermost first.
fn ancestors(source: &Source, index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(source.pending[index].parent, |&outer| source.pending[outer].parent)
}

impl AsyncSpan {
    /// The function and arguments of each call around it that the notes tell of, innermost first.
    pub(crate) fn noted_callers<'log>(
        &self,
        log: &'log Log,
    ) -> Vec<(FunctionIndex, &'log [Argument])> {
        let source = &log.sources()[self.source];
        let index = source.pending.binary_search_by_key(&(self.start, self.id.origin), |note| {
            (source.shared_time(note.call.started), note.call.origin)
        });
        let outer = index.into_iter().flat_map(|index| ancestors(source, index));
        let outer = outer.map(|index| &source.pending[index]);
        outer
            .map(|note| {
                (FunctionIndex(source.function_indexes.get(note.function)), &*note.arguments)
            })
            .collect()
    }
}
