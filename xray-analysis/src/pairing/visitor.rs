//! What a walk over a thread shows to a report.

use xray_fmt::{Argument, AsyncCall, Cut};

use super::stack::{Frame, Stack};
use crate::{FunctionIndex, ThreadIndex};

/// Receives the calls and events of a thread in the order in which they happened. Every entry gets
/// its exit, innermost first, whatever the log lacks.
///
/// ```
/// # use xray_analysis::{Call, Callers, Entry, Event, Log, Visitor};
/// let log = Log::open("fixtures/version-1.xray")?;
/// struct Outline(String);
/// impl Visitor<'_> for Outline {
///     fn enter(&mut self, _: &Entry<'_>) { self.0.push('(') }
///     fn exit(&mut self, _: &Call<'_>) { self.0.push(')') }
///     fn event(&mut self, _: &Event<'_>, _: Callers<'_>) { self.0.push('!') }
/// }
///
/// let mut outline = Outline(String::new());
/// log.view().visit(&mut outline)?;
/// assert!(outline.0.starts_with("(!!!()()())"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Visitor<'log> {
    /// A call begins.
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {}

    /// A call ends.
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {}

    /// A call begins that the filter leaves out. Calls inside it may yet be shown.
    ///
    /// ```
    /// # use xray_analysis::{Call, Entry, Filter, Log, Visitor};
    /// let log = Log::open("fixtures/version-1.xray")?;
    /// struct Hidden(String);
    /// impl Visitor<'_> for Hidden {
    ///     fn enter_hidden(&mut self, _: &Entry<'_>) { self.0.push('(') }
    ///     fn exit_hidden(&mut self, _: &Call<'_>) { self.0.push(')') }
    /// }
    ///
    /// let mut hidden = Hidden(String::new());
    /// log.filter(&Filter { depth: Some(1), ..Filter::default() })?.visit(&mut hidden)?;
    /// assert_eq!(hidden.0, "()()()"); // The calls of `leaf`.
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
    fn cancel(&mut self, cancellation: &Cancellation) {}

    /// Asked after each record: whether the walk should pause, or stop.
    #[inline(always)]
    fn has_enough(&self) -> bool {
        false
    }
}

/// The beginning of a call, or of one poll of an async call.
///
/// ```
/// # use xray_analysis::{Argument, Entry, Log};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let (mut arguments, mut polls) = (Vec::new(), Vec::new());
/// log.view().calls(|call| {
///     let entry: &Entry<'_> = call;
///     arguments.extend_from_slice(entry.arguments());
///     polls.extend(entry.poll().map(|(_, number)| number));
/// })?;
/// assert_eq!(arguments, [Argument::Signed(-7), Argument::Length(3)]);
/// assert_eq!(polls, [0, 1, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    /// Its logged arguments. Those of an async call come with its first poll.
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
///
/// ```
/// # use xray_analysis::{Cut, Log};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let (mut in_callees, mut cuts) = (0, Vec::new());
/// log.view().calls(|call| {
///     in_callees += call.duration() - call.self_time;
///     cuts.extend(call.cut);
/// })?;
/// assert_eq!(log.clock().nanos(in_callees), 60);
/// assert_eq!(cuts, [Cut::Toggle, Cut::Start, Cut::End]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(super) entry: Entry<'a>,
    /// When it ended; never before its start.
    pub end: u64,
    /// Its time outside the calls that it made, and outside `unknown_time`.
    pub self_time: u64,
    /// Time for which it was the innermost known call, and whose records are missing.
    pub unknown_time: u64,
    /// Why only a part of it was seen. Its duration is then a lower bound.
    pub cut: Option<Cut>,
    /// It left by a tail call; or, for a poll, the async call is not finished.
    pub is_tail_exit: bool,
    /// Its exit is a record in the log. Otherwise it was inferred.
    pub has_exit_record: bool,
}

impl Call<'_> {
    /// Ticks from its start to its end.
    #[inline(always)]
    pub fn duration(&self) -> u64 {
        self.end - self.entry.start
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
///
/// ```
/// # use xray_analysis::{Entry, Filter, Log};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let name = |entry: Entry<'_>| log.function(entry.function).name.as_str();
/// let leaves = log.filter(&Filter { functions: vec!["leaf".into()], ..Filter::default() })?;
/// leaves.calls(|call| {
///     let callers = call.callers();
///     assert_eq!(Vec::from_iter(callers.iter().map(name)), ["fixture::request"]);
///     assert_eq!(callers.at(0).map(name), callers.innermost().map(name));
///     assert_eq!(callers.cpu(), 0);
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
///
/// ```
/// # use xray_analysis::Log;
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut events = Vec::new();
/// log.view().events(|event, _| events.push((event.event_type, event.payload)))?;
/// assert_eq!(events, [(None, &b"id -7"[..]), (None, b""), (Some(1), b"select")]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
///
/// ```
/// # use xray_analysis::{Cancellation, Log, Visitor};
/// let log = Log::open("fixtures/version-1.xray")?;
/// struct First(Option<Cancellation>);
/// impl Visitor<'_> for First {
///     fn cancel(&mut self, cancellation: &Cancellation) { self.0 = Some(*cancellation) }
///     fn has_enough(&self) -> bool { self.0.is_some() }
/// }
///
/// let mut first = First(None);
/// log.view().visit(&mut first)?;
/// assert_eq!(log.function(first.0.unwrap().function).name, "fixture::waiting");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
}
