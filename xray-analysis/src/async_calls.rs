//! Links the polls of async calls, which can be on any threads.

use std::collections::VecDeque;

use foldhash::HashMap;
use xray_fmt::{Argument, AsyncCall, Cut};

use crate::view::Collector;
use crate::{Call, Cancellation, Error, FunctionIndex, ThreadIndex, View, Visitor};

/// How an async call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It gave its result.
    Finished,
    /// Its future was dropped first.
    Cancelled,
    /// The log does not have its end.
    Unfinished,
}

/// One call of an async function, from its first recorded poll to its last.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AsyncSpan {
    /// What was called.
    pub function: FunctionIndex,
    /// What its polls have in common.
    pub id: AsyncCall,
    /// The thread of its first poll in the log.
    pub thread: ThreadIndex,
    /// When its first recorded poll began.
    pub start: u64,
    /// When its last poll ended, or it was cancelled; if it is unfinished, when the log ends.
    pub end: u64,
    /// Time inside the polls that the log has.
    pub busy: u64,
    /// The polls that the log has.
    pub polls: u64,
    /// Some of its polls are missing or cut, so `busy` and `polls` are lower bounds.
    pub lacks_polls: bool,
    /// How it ended.
    pub outcome: Outcome,
    /// Its logged arguments, if the log has its first poll.
    pub arguments: Vec<Argument>,
}

impl AsyncSpan {
    /// Ticks from its start to its end.
    pub fn elapsed(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Whether the log has both its true start and its result.
    pub fn is_complete(&self) -> bool {
        self.outcome == Outcome::Finished && !self.id.joined
    }
}

/// A poll, or a cancellation.
struct Progress {
    function: FunctionIndex,
    id: AsyncCall,
    thread: ThreadIndex,
    number: u16,
    /// The length of the poll.
    busy: Option<u64>,
    cut: Option<Cut>,
    outcome: Outcome,
    arguments: Vec<Argument>,
}

#[derive(Default)]
struct Polls(VecDeque<(u64, Progress)>);

impl Visitor<'_> for Polls {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Some((id, number)) = call.poll() else { return };
        let is_last = !call.is_tail_exit && call.cut.is_none();
        let progress = Progress {
            function: call.function,
            id,
            thread: call.thread,
            number,
            busy: Some(call.duration()),
            cut: call.cut,
            outcome: if is_last { Outcome::Finished } else { Outcome::Unfinished },
            arguments: call.arguments().to_vec(),
        };
        self.0.push_back((call.end, progress));
    }

    fn cancel(&mut self, cancellation: &Cancellation) {
        let &Cancellation { function, thread, time, call: id, next_poll: number } = cancellation;
        let (outcome, arguments) = (Outcome::Cancelled, Vec::new());
        let progress =
            Progress { function, id, thread, number, busy: None, cut: None, outcome, arguments };
        self.0.push_back((time, progress));
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.0.len() >= Self::BATCH
    }
}

impl Collector<'_> for Polls {
    type Item = Progress;

    fn queue(&mut self) -> &mut VecDeque<(u64, Progress)> {
        &mut self.0
    }
}

impl View<'_> {
    /// Gives `each` every async call in the order in which they ended, the unfinished ones last.
    pub fn async_calls(&self, mut each: impl FnMut(&AsyncSpan)) -> Result<(), Error> {
        let log = self.log();
        if !log.functions().iter().any(|function| function.is_async && function.is_called) {
            return Ok(());
        }
        let mut open = HashMap::default();
        self.merge(Polls::default, |time, progress| {
            let Progress { function, id, thread, .. } = progress;
            let key = (log.thread(thread).source, function, id);
            let (mut span, expected) = open.remove(&key).unwrap_or_else(|| {
                let span = AsyncSpan {
                    function,
                    id,
                    thread,
                    start: id.started,
                    end: time,
                    busy: 0,
                    polls: 0,
                    lacks_polls: id.joined,
                    outcome: Outcome::Unfinished,
                    arguments: progress.arguments,
                };
                (span, 0)
            });
            span.end = time;
            span.busy = span.busy.saturating_add(progress.busy.unwrap_or(0));
            span.polls += u64::from(progress.busy.is_some());
            span.lacks_polls |= progress.number != expected || progress.cut.is_some();
            span.outcome = progress.outcome;
            match span.outcome {
                Outcome::Unfinished => {
                    open.insert(key, (span, Argument::next_poll(progress.number)));
                }
                Outcome::Finished | Outcome::Cancelled => each(&span),
            }
            Ok(())
        })?;
        let mut unfinished: Vec<_> = open.into_values().map(|(span, _)| span).collect();
        unfinished.sort_by_key(|span| (span.start, span.thread, span.function));
        for mut span in unfinished {
            let source = &log.sources()[log.thread(span.thread).source];
            span.end = span.end.max(source.shared_time(source.clock.end));
            each(&span);
        }
        Ok(())
    }
}
