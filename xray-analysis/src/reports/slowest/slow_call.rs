//! A slow call, and the parts of its explanation.

use xray_fmt::{Argument, Cut};

use crate::log::{FunctionIndex, ThreadIndex};
use crate::reports::causes::{Cause, CauseKind};
use crate::reports::stats::Figure;
use crate::walk::{CallResult, Entry, Event};

/// What makes a call slow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rank {
    /// Its duration; for an async call, the time from its spawn, or else its first poll, to its end.
    #[default]
    Duration,
    /// Its self time.
    SelfTime,
    /// The time by which it outlasts its function's median.
    Excess,
}

/// How a slow call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The log has all of it.
    Complete,
    /// The log has a part of it, so it lasted at least as long.
    Cut(Cut),
    /// Its future was dropped unfinished.
    Cancelled,
}

/// A function with the arguments of one of its calls.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    /// What was called.
    pub function: FunctionIndex,
    /// With what.
    pub arguments: Vec<Argument>,
}

impl CallSite {
    pub(super) fn of(entry: &Entry<'_>) -> Self {
        Self { function: entry.function, arguments: entry.arguments().to_vec() }
    }

    /// The innermost `most` callers of `entry`, outermost first.
    pub(super) fn callers(entry: &Entry<'_>, most: usize) -> Vec<Self> {
        let depths = entry.depth.saturating_sub(most)..entry.depth;
        depths
            .filter_map(|depth| entry.callers().at(depth))
            .map(|caller| Self::of(&caller))
            .collect()
    }
}

/// Where a call can spend time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// In this function itself, and not in its callees.
    Running(FunctionIndex),
    /// Before or between polls, with this async function the innermost that is pending.
    Waiting(FunctionIndex),
    /// Where the log's records are missing.
    Unknown,
}

/// The time that a slow call spent in one place, beside that of a typical call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// Where.
    pub place: Place,
    /// How long.
    pub time: u64,
    /// In how many calls of the function.
    pub calls: u64,
    /// The mean time of the typical calls there.
    pub typical_time: u64,
    /// Their mean number of calls.
    pub typical_calls: f64,
}

/// A function's typical call: the mean of the middle half, by duration, of a sample of about
/// [`Typical::SAMPLE`] of its other complete calls, or of all of them if there are fewer. The
/// middle is narrower if a threshold has dropped a part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Typical {
    /// Its duration; or the threshold, if that dropped half of the calls or more.
    pub duration: Figure,
    /// How many complete calls the function has, with those that a threshold dropped.
    pub calls: u64,
}

impl Typical {
    /// The size that a sample aims at.
    pub const SAMPLE: u64 = 64;
}

/// A call inside a slow one, or one of its polls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InnerCall {
    /// What was called.
    pub site: CallSite,
    /// Levels below the slow call. Its own polls have 0.
    pub depth: usize,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How long it took, less the tracer's stalls.
    pub duration: u64,
}

/// What a thread was in during a slow call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Concurrent {
    /// The thread.
    pub thread: ThreadIndex,
    /// The innermost call that it was in for more than half of the time.
    pub long_call: Option<LongCall>,
    /// Its innermost functions at 20 evenly spaced instants, each with its share of them, the
    /// greatest first.
    pub functions: Vec<(FunctionIndex, f64)>,
}

/// A call that covers more than half of a slow one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LongCall {
    /// Its nearest callers, outermost first, and last the call itself.
    pub stack: Vec<CallSite>,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How long it took, less the tracer's stalls.
    pub duration: u64,
    /// The time that it has in common with the slow call.
    pub overlap: u64,
}

/// A slow call, with what explains it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SlowCall<'log> {
    /// What was called.
    pub site: CallSite,
    /// Its thread; for an async call, that of its first poll, if the log has one.
    pub thread: Option<ThreadIndex>,
    /// When it began. The outermost call of a task begins when its future is made.
    pub start: u64,
    /// When it ended. A call that is still open runs to the end of the log.
    pub end: u64,
    /// The time between the two for which the tracer stalled it.
    pub stalled: u64,
    /// How it ended.
    pub ending: Ending,
    /// Its panic, or the result that it logged.
    pub result: Option<Box<CallResult>>,
    /// For an async call, its time inside polls, and how many of them the log has.
    pub busy_and_polls: Option<(Figure, u64)>,
    /// How many calls it is inside.
    pub depth: usize,
    /// The innermost 32 of them, outermost first.
    pub callers: Vec<CallSite>,
    /// Its function's typical call, if there are others.
    pub typical: Option<Typical>,
    /// Why it took that long, the largest cause first. Their times add up to its duration.
    pub causes: Vec<Cause<'log>>,
    /// Where its time went. The place with the most time beyond the typical comes first.
    pub shares: Vec<Share>,
    /// The calls down to 24 levels inside it that took 1/256 of its time or more, by their starts.
    pub inner_calls: Vec<InnerCall>,
    /// The first and the last 32 events inside it.
    pub events: Vec<Event<'log>>,
    /// How many there are in all.
    pub event_count: u64,
    /// What other threads were in. The call that best coincides with this one comes first, which
    /// is no evidence against it. For an async call, its own threads count too.
    pub meanwhile: Vec<Concurrent>,
    /// How many more threads were in calls meanwhile. All the slow calls together list about 16,000.
    pub unlisted_threads: u64,
}

impl SlowCall<'_> {
    /// Ticks from its start to its end, less the tracer's stalls.
    pub fn duration(&self) -> u64 {
        self.end - self.start - self.stalled
    }

    /// Whether the log says what it was doing.
    pub(crate) fn has_causes(&self) -> bool {
        self.causes.iter().any(|cause| cause.kind != CauseKind::Unknown)
    }

    /// The threads to show beside it. Overlap points at bystanders, so it is told only if the log
    /// has no causes.
    pub(crate) fn bystanders(&self) -> &[Concurrent] {
        if self.has_causes() { &[] } else { &self.meanwhile }
    }
}
