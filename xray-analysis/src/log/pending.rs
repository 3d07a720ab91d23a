//! The async calls that were waiting when a log ended. The log may have none of their polls.

use xray_fmt::{Argument, AsyncCall, FunctionId, Note};

/// What a `pending` note says. Its id and its time are those of its own file.
#[derive(Debug)]
pub(crate) struct PendingCall {
    pub(crate) function: FunctionId,
    pub(crate) call: AsyncCall,
    pub(crate) next_poll: u16,
    /// The index of the call that first polled it, which is lower than its own.
    pub(crate) parent: Option<usize>,
    pub(crate) arguments: Vec<Argument>,
}

/// The pending calls among the payloads of some notes, in the order of their starts.
pub(super) fn pending_calls(notes: &[&[u8]]) -> Vec<PendingCall> {
    let read = |payload: &&[u8]| {
        let Ok(Note::Pending { function, call, next_poll, parent, arguments }) =
            Note::parse(payload)
        else {
            return None;
        };
        let arguments = Note::pending_arguments(arguments).collect();
        Some((PendingCall { function, call, next_poll, parent: None, arguments }, parent))
    };
    let key = |pending: &PendingCall| (pending.call.started, pending.call.origin);
    let mut noted = Vec::from_iter(notes.iter().filter_map(read));
    noted.sort_by_key(|(pending, _)| key(pending));
    let mut calls = Vec::with_capacity(noted.len());
    for (pending, parent) in noted {
        let parent = parent.and_then(|parent| calls.binary_search_by_key(&parent, key).ok());
        calls.push(PendingCall { parent, ..pending });
    }
    calls
}
