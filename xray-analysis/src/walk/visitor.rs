//! What a walk over a thread shows to a report.

use xray_fmt::{Argument, AsyncCall, Cut, Note, Readiness};

use super::result::CallResult;
use super::stack::{Frame, Stack};
use super::state_times::StateTimes;
use super::states::StateSpan;
use super::times::Times;
use crate::log::{FunctionIndex, ThreadIndex};

/// Receives the calls and events of a thread in the order in which they happened. Every entry gets
/// its exit, innermost first, whatever the log lacks.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Visitor<'log> {
    /// A call begins.
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {}

    /// A call ends.
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {}

    /// A call begins that the filter leaves out. Calls inside it may yet be shown.
    #[inline(always)]
    fn enter_hidden(&mut self, entry: &Entry<'_>) {}

    /// A call ends that the filter leaves out.
    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {}

    /// The program logged an event, inside the last of `callers`.
    #[inline(always)]
    fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {}

    /// The future of an async call was dropped unfinished. No filter hides this.
    #[inline(always)]
    fn cancel(&mut self, cancellation: &Cancellation, callers: Callers<'_>) {}

    /// A threshold dropped some calls. No filter hides this.
    #[inline(always)]
    fn short_calls(&mut self, short: &ShortCalls) {}

    /// The thread was off its CPU, had page faults, or is in an unknown state. This comes just before
    /// the record that ends the span, while `callers` are still open. No filter hides this.
    #[inline(always)]
    fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {}

    /// A note among the thread's records, before the walk has taken it in. No filter hides this.
    #[inline(always)]
    fn note(&mut self, note: &Note<'log>, time: u64) {}

    /// Asked after each record: whether the walk should pause, or stop.
    #[inline(always)]
    fn has_enough(&self) -> bool {
        false
    }
}

/// The beginning of a call, or of one poll of an async call.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// What was called.
    pub function: FunctionIndex,
    /// Where.
    pub thread: ThreadIndex,
    /// When.
    pub start: u64,
    /// How many calls it is inside.
    pub depth: usize,
    /// How many calls began on the thread before it.
    pub number: u64,
    /// Its entry is a record in the log. Otherwise it was inferred from the exit.
    pub has_entry_record: bool,
    pub(super) stack: &'a Stack,
}

impl<'a> Entry<'a> {
    /// Its logged arguments. Those of an async call come with its first poll, and may come with others.
    /// A text or a 128-bit integer takes several, which [`crate::Value::all_in`] joins.
    #[inline]
    pub fn arguments(&self) -> &'a [Argument] {
        match self.stack.arguments(self.depth) {
            [Argument::Poll { .. }, logged @ ..] | logged => logged,
        }
    }

    /// The async call that this is a poll of, and the number of polls before it.
    #[inline]
    pub fn poll(&self) -> Option<(AsyncCall, u16)> {
        match self.stack.arguments(self.depth) {
            &[Argument::Poll { call, number }, ..] => Some((call, number)),
            _ => None,
        }
    }

    /// When and by which thread the future of this poll was made or woken. Only the outermost traced
    /// poll under a waker has this. [`crate::Log::thread_of`] finds the thread.
    #[inline]
    pub fn readiness(&self) -> Option<Readiness> {
        self.stack.readiness(self.number)
    }

    /// Its arguments as the log has them, after the link of a poll.
    #[inline]
    pub(crate) fn link_and_arguments(&self) -> &'a [Argument] {
        self.stack.arguments(self.depth)
    }

    /// The calls that it is inside.
    #[inline]
    pub fn callers(&self) -> Callers<'a> {
        Callers { stack: self.stack, thread: self.thread, depth: self.depth }
    }
}

/// A call that has ended, or one poll of an async call. It derefs to its [`Entry`].
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(super) entry: Entry<'a>,
    /// When it ended; never before its start.
    pub end: u64,
    /// Its duration, and where that went.
    pub times: Times,
    /// Why only a part of it was seen. Its duration is then a lower bound.
    pub cut: Option<Cut>,
    /// It left by a tail call; or, for a poll, the async call is not finished.
    pub is_tail_exit: bool,
    /// Its exit is a record in the log. Otherwise it was inferred.
    pub has_exit_record: bool,
}

impl Call<'_> {
    /// How it ended, if that was by a panic or was logged. An async call's is with its last poll.
    #[inline(always)]
    pub fn result(&self) -> Option<&CallResult> {
        self.stack.result(self.number)
    }

    /// The same, to keep. Few calls have one.
    #[inline(always)]
    pub(crate) fn boxed_result(&self) -> Option<Box<CallResult>> {
        self.result().cloned().map(Box::new)
    }

    /// Ticks from its start to its end, less those for which the tracer stalled the thread.
    #[inline(always)]
    pub fn duration(&self) -> u64 {
        self.times.total
    }

    /// Ticks for which the tracer stalled the thread during it.
    #[inline(always)]
    pub fn stalled(&self) -> u64 {
        self.end - self.entry.start - self.times.total
    }

    /// The parts of its duration that were not on the CPU, unless it has no [`StateSpan`], as nearly
    /// all calls have not.
    #[inline(always)]
    pub fn states(&self) -> Option<StateTimes> {
        let sums = &self.stack.state_sums;
        sums.has(self.number).then(|| sums.total(self.depth).at_most(self.times.total))
    }

    /// The same for its time outside its callees.
    #[inline(always)]
    pub fn own_states(&self) -> Option<StateTimes> {
        let (sums, time) = (&self.stack.state_sums, self.times.outside_callees());
        sums.has(self.number).then(|| sums.own(self.depth).at_most(time))
    }
}

impl<'a> std::ops::Deref for Call<'a> {
    type Target = Entry<'a>;

    #[inline(always)]
    fn deref(&self) -> &Entry<'a> {
        &self.entry
    }
}

/// The calls that are open around something.
#[derive(Clone, Copy, Debug)]
pub struct Callers<'a> {
    pub(super) stack: &'a Stack,
    pub(super) thread: ThreadIndex,
    pub(super) depth: usize,
}

impl<'a> Callers<'a> {
    /// Outermost first.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Entry<'a>> + ExactSizeIterator {
        let frames = self.stack.frames()[..self.depth].iter().enumerate();
        frames.map(move |(depth, frame)| frame.entry(self.stack, self.thread, depth))
    }

    /// The CPU that their thread is on now.
    #[inline]
    pub fn cpu(self) -> u16 {
        self.stack.cpu
    }

    /// The one at this depth.
    #[inline]
    pub fn at(self, depth: usize) -> Option<Entry<'a>> {
        Some(self.stack.frames()[..self.depth].get(depth)?.entry(self.stack, self.thread, depth))
    }

    /// The direct caller.
    #[inline]
    pub fn innermost(self) -> Option<Entry<'a>> {
        self.iter().next_back()
    }
}

impl Frame {
    #[inline(always)]
    pub(super) fn entry<'a>(
        &self,
        stack: &'a Stack,
        thread: ThreadIndex,
        depth: usize,
    ) -> Entry<'a> {
        let Self { function, start, number, has_entry_record, .. } = *self;
        Entry { function, thread, start, depth, number, has_entry_record, stack }
    }
}

/// Bytes that the program logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'log> {
    /// Where.
    pub thread: ThreadIndex,
    /// When.
    pub time: u64,
    /// The type of a typed event.
    pub event_type: Option<u16>,
    /// The bytes, or as many as the recorder kept.
    pub payload: &'log [u8],
    /// How many bytes the program gave.
    pub size: u64,
}

/// The dropping of an unfinished future.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancellation {
    /// Its function.
    pub function: FunctionIndex,
    /// The thread that dropped it.
    pub thread: ThreadIndex,
    /// When.
    pub time: u64,
    /// Its call.
    pub call: AsyncCall,
    /// The number of the poll that was not made.
    pub next_poll: u16,
    /// The filter shows the innermost call around it; or there is no such call, and no filter.
    pub is_shown: bool,
}

/// Calls of one function that were shorter than the recorder's threshold. The log has only their
/// number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShortCalls {
    /// What was called.
    pub function: FunctionIndex,
    /// Where.
    pub thread: ThreadIndex,
    /// How often. An async call counts once.
    pub calls: u64,
    /// Each took less than this.
    pub threshold: u64,
    /// They ended after this time.
    pub since: u64,
    /// Whether they pass the filter; or `None` if that depends on what the log lacks of them.
    pub are_shown: Option<bool>,
}
