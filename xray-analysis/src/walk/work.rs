//! Names a call in the same way whether it is plain or async.

use xray_fmt::AsyncCall;

use super::visitor::Entry;
use crate::log::ThreadIndex;

/// A whole async call, or a plain call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    Task(AsyncCall),
    /// Its thread, and its [`Entry::number`].
    Call(ThreadIndex, u64),
}

impl Work {
    /// That of which `entry` is the whole, or a poll.
    #[inline]
    pub(crate) fn of(entry: &Entry<'_>) -> Self {
        entry.poll().map_or(Self::Call(entry.thread, entry.number), |(task, _)| Self::Task(task))
    }
}
