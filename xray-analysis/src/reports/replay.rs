//! The call tree of each thread in the order of time, with repeats folded.
//!
//! A line has its call's duration, and is folded only when the next calls turn out the same. So
//! lines wait in a buffer until their calls end. To keep that small, a first pass finds the ends of
//! the few calls that are too large to wait for.

use foldhash::HashMap;
use xray_fmt::{Argument, Cut};

use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::walk::{
    Call, CallResult, Callers, Cancellation, Entry, Event, Parent, Parents, View, Visitor, Work,
};

/// A call is large if it has this many lines inside it, before folding.
const LARGE: u64 = 1 << 13;
/// The longest sequence of calls and events whose repeats are folded.
const LONGEST_CYCLE: usize = 8;

/// A line of a replay: a call or an event, or several that are alike.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Line<'log> {
    /// Where.
    pub thread: ThreadIndex,
    /// How many lines it is inside.
    pub depth: usize,
    /// What.
    pub kind: LineKind<'log>,
    /// When the first of them began.
    pub start: u64,
    /// How many are folded into it, with those in the repeats of its callers.
    pub count: u64,
    /// They took turns with the lines next to it.
    pub takes_turns: bool,
    /// The sum of their durations.
    pub total_time: u64,
    /// The longest of them.
    pub longest: u64,
}

/// What a [`Line`] shows. Only lines with equal kinds, and equal kinds inside them, are folded.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are those of `Call` and `Event`")]
pub enum LineKind<'log> {
    /// A call, or a poll. A poll `is_pending` if its call goes on.
    Call {
        function: FunctionIndex,
        arguments: Vec<Argument>,
        cut: Option<Cut>,
        result: Option<Box<CallResult>>,
        is_pending: bool,
        has_unknown_time: bool,
        /// For a task's first poll, the function that made its future, unless that is a caller.
        spawned_by: Option<FunctionIndex>,
        /// The function that awaited it from another thread or task, if it has no known parent.
        awaited_by: Option<FunctionIndex>,
    },
    /// An event.
    Event { event_type: Option<u16>, payload: &'log [u8], size: u64 },
    /// The future of a call of this function was dropped unfinished.
    Cancellation(FunctionIndex),
}

impl<'log> Line<'log> {
    fn new(thread: ThreadIndex, start: u64, duration: u64, kind: LineKind<'log>) -> Self {
        let (total_time, longest) = (duration, duration);
        Self { thread, depth: 0, kind, start, count: 1, takes_turns: false, total_time, longest }
    }

    fn of_call(call: &Call<'_>, spawners: &Spawners<'_>) -> Self {
        let parent = spawners.of(call);
        let kind = LineKind::Call {
            function: call.function,
            arguments: call.arguments().to_vec(),
            cut: call.cut,
            result: call.boxed_result(),
            is_pending: call.is_tail_exit && call.poll().is_some(),
            has_unknown_time: call.times.unknown > 0,
            spawned_by: parent.filter(|it| !it.has_awaited).map(|it| it.function),
            awaited_by: parent.filter(|it| it.has_awaited).map(|it| it.function),
        };
        Self::new(call.thread, call.start, call.duration(), kind)
    }
}

/// Knows which function spawned each task, or awaited each piece of work.
struct Spawners<'log> {
    log: &'log Log,
    parents: Parents,
}

impl Spawners<'_> {
    #[inline]
    fn of(&self, entry: &Entry<'_>) -> Option<&Parent> {
        let begins_work = entry.poll().map_or(entry.depth == 0, |(_, number)| number == 0);
        let key = begins_work.then(|| (self.log.thread(entry.thread).source, Work::of(entry)))?;
        self.parents.get(&key).filter(|parent| !parent.is_around(entry))
    }
}

impl<'log> View<'log> {
    /// Gives `each` the lines of one thread after another.
    pub fn replay(
        &self,
        folds: bool,
        each: impl FnMut(&Line<'log>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let spawners = Spawners { log: self.log(), parents: self.parents_and_waiters()? };
        let mut finder =
            LargeCalls { spawners, lines: 0, open: Vec::new(), found: HashMap::default() };
        self.visit(&mut finder)?;
        let mut replay = Replay {
            each,
            result: Ok(()),
            spawners: finder.spawners,
            large: finder.found,
            longest_cycle: if folds { LONGEST_CYCLE } else { 0 },
            large_depth: 0,
            lines: Vec::new(),
            siblings: Vec::new(),
            open: Vec::new(),
        };
        self.visit(&mut replay)?;
        replay.flush(0);
        replay.result
    }
}

struct LargeCalls<'log> {
    spawners: Spawners<'log>,
    lines: u64,
    /// For each open call, the lines before it.
    open: Vec<u64>,
    found: HashMap<(ThreadIndex, u64), Line<'log>>,
}

impl Visitor<'_> for LargeCalls<'_> {
    #[inline(always)]
    fn enter(&mut self, _: &Entry<'_>) {
        self.lines += 1;
        self.open.push(self.lines);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if self.open.pop().is_some_and(|before| self.lines - before >= LARGE) {
            self.found.insert((call.thread, call.number), Line::of_call(call, &self.spawners));
        }
    }

    fn event(&mut self, _: &Event<'_>, _: Callers<'_>) {
        self.lines += 1;
    }

    fn cancel(&mut self, _: &Cancellation, _: Callers<'_>) {
        self.lines += 1;
    }
}

struct Replay<'log, F> {
    each: F,
    result: Result<(), Error>,
    spawners: Spawners<'log>,
    large: HashMap<(ThreadIndex, u64), Line<'log>>,
    longest_cycle: usize,
    /// The open calls that are large, whose lines are out already. They are outside all others.
    large_depth: usize,
    /// The lines that wait.
    lines: Vec<Line<'log>>,
    /// Where in `lines` each open call is, and each ended one that is not inside another such.
    siblings: Vec<usize>,
    /// For each open call that is not large, where in `siblings` its callees start.
    open: Vec<usize>,
}

impl<'log, F: FnMut(&Line<'log>) -> Result<(), Error>> Replay<'log, F> {
    /// Gives out the waiting lines, but for those of the last `keep` siblings.
    fn flush(&mut self, keep: usize) {
        let first_kept = self.siblings.len() - keep;
        let end = self.siblings.get(first_kept).copied().unwrap_or(self.lines.len());
        for line in self.lines.drain(..end) {
            if self.result.is_ok() {
                self.result = (self.each)(&line);
            }
        }
        self.siblings.drain(..first_kept);
        self.siblings.iter_mut().for_each(|start| *start -= end);
    }

    fn push(&mut self, line: Line<'log>) {
        if self.lines.last().is_some_and(|last| last.thread != line.thread) {
            self.flush(0);
        }
        self.siblings.push(self.lines.len());
        self.lines.push(Line { depth: self.large_depth + self.open.len(), ..line });
    }

    /// Folds the sibling that has just ended, if it completes a repeat of those before it.
    fn fold(&mut self) {
        let siblings = &self.siblings[self.open.last().copied().unwrap_or(0)..];
        for cycle in 1..=self.longest_cycle.min(siblings.len() / 2) {
            let [first, second] = [2 * cycle, cycle].map(|back| siblings[siblings.len() - back]);
            let (earlier, later) = self.lines[first..].split_at_mut(second - first);
            let is_alike = |(a, b): (&Line<'_>, &Line<'_>)| a.depth == b.depth && a.kind == b.kind;
            if earlier.len() == later.len() && earlier.iter().zip(later.iter()).all(is_alike) {
                let depth = earlier[0].depth;
                for (line, repeat) in earlier.iter_mut().zip(later) {
                    line.count += repeat.count;
                    line.takes_turns |= repeat.takes_turns || cycle > 1 && line.depth == depth;
                    line.total_time = line.total_time.saturating_add(repeat.total_time);
                    line.longest = line.longest.max(repeat.longest);
                }
                self.lines.truncate(second);
                self.siblings.truncate(self.siblings.len() - cycle);
                break;
            }
        }
        if self.open.is_empty() && self.siblings.len() >= 4 * LONGEST_CYCLE {
            self.flush(2 * LONGEST_CYCLE);
        }
    }
}

impl<'log, F: FnMut(&Line<'log>) -> Result<(), Error>> Visitor<'log> for Replay<'log, F> {
    fn enter(&mut self, entry: &Entry<'_>) {
        if let Some(line) = self.large.remove(&(entry.thread, entry.number)) {
            self.push(line);
            self.flush(0);
            self.large_depth += 1;
        } else {
            // It holds the call's place until the exit.
            let stand_in = LineKind::Cancellation(entry.function);
            self.push(Line::new(entry.thread, entry.start, 0, stand_in));
            self.open.push(self.siblings.len());
        }
    }

    fn exit(&mut self, call: &Call<'_>) {
        if let Some(first_callee) = self.open.pop() {
            self.siblings.truncate(first_callee);
            let line = &mut self.lines[self.siblings[first_callee - 1]];
            *line = Line { depth: line.depth, ..Line::of_call(call, &self.spawners) };
            self.fold();
        } else {
            self.flush(0);
            self.large_depth -= 1;
        }
    }

    fn event(&mut self, event: &Event<'log>, _: Callers<'_>) {
        let &Event { thread, time, event_type, payload, size } = event;
        self.push(Line::new(thread, time, 0, LineKind::Event { event_type, payload, size }));
        self.fold();
    }

    fn cancel(
        &mut self,
        &Cancellation { function, thread, time, is_shown, .. }: &Cancellation,
        _: Callers<'_>,
    ) {
        if is_shown {
            self.push(Line::new(thread, time, 0, LineKind::Cancellation(function)));
            self.fold();
        }
    }

    fn has_enough(&self) -> bool {
        self.result.is_err()
    }
}
