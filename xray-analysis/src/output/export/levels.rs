//! Shares the calls of a deep thread among several tracks.
//!
//! Perfetto has room for 512 levels on a track. It loses count of the slices below them, so their
//! ends close outer calls too early.

use std::fmt::Display;

use crate::log::Thread;
use crate::walk::ItemKind;

/// Leaves room for an event inside the innermost call, which is a level of its own.
const LEVELS_PER_TRACK: usize = 500;

/// Follows the depth of one thread.
#[derive(Clone, Default)]
pub(super) struct Levels {
    open_calls: usize,
}

impl Levels {
    pub(super) fn is_in_call(&self) -> bool {
        self.open_calls > 0
    }

    /// The number of the track that the thread's next item goes on. It is 0 for the thread's own,
    /// and never more than one above all before it.
    #[inline(always)]
    pub(super) fn track_for(&mut self, item: &ItemKind<'_>) -> usize {
        self.open_calls += usize::from(matches!(item, ItemKind::Entry(..)));
        let innermost = self.open_calls.saturating_sub(1);
        if let ItemKind::Exit { .. } = item {
            self.open_calls = innermost;
        }
        innermost / LEVELS_PER_TRACK
    }
}

/// Such as `worker 1234, levels 501 to 1000`.
pub(super) fn deep_track_name(thread: &Thread, track: usize) -> String {
    let (first, last) = (track * LEVELS_PER_TRACK + 1, (track + 1) * LEVELS_PER_TRACK);
    side_track_name(thread, format_args!("levels {first} to {last}"))
}

/// The name of a track that has `content` of `thread`, and is not the thread's own.
pub(super) fn side_track_name(thread: &Thread, content: impl Display) -> String {
    let name = if thread.name.is_empty() { "thread" } else { &thread.name };
    format!("{name} {}, {content}", thread.id)
}
