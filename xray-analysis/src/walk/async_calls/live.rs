//! Links the polls of a log that is being written.
//!
//! The recorder reads one thread after another, so a poll can arrive before an earlier poll of its
//! call. Polls are numbered, and one that is out of turn is held back for a while.

use foldhash::HashMap;
use xray_fmt::AsyncCall;

use super::polls::{Polls, Shard};
use super::span::{AsyncSpan, AsyncStep, OpenSpan, Outcome};
use crate::log::FunctionIndex;
use crate::walk::merge::{Collector, Queue};
use crate::walk::visitor::Visitor;

/// Of more waiting calls than this, the half that was polled longest ago is forgotten. Such a call
/// still gets its true duration when it ends, and counts as lacking polls.
const MOST_OPEN: usize = 1 << 14;
/// Beyond this many steps that are held back, none is.
const MOST_HELD: usize = 1 << 15;
/// A step is held until [`LiveLinker::age`] has been called this often.
const PATIENCE: u8 = 3;

/// Finds what each poll on one thread says of its call.
pub(crate) struct LivePolls(Polls<'static>);

impl Default for LivePolls {
    fn default() -> Self {
        Self(Polls::new(Shard { worker: 0, workers: 1 }, Queue::default(), None))
    }
}

impl LivePolls {
    /// Must be shown the thread's polls and cancellations.
    #[inline(always)]
    pub(crate) fn visitor(&mut self) -> &mut impl for<'log> Visitor<'log> {
        &mut self.0
    }

    /// Gives `linker` the step that has just ended, whose stack has this number.
    #[inline]
    pub(crate) fn pass_on(&mut self, stack: u32, linker: &mut LiveLinker) {
        if let Some((time, mut step)) = self.0.queue().pop() {
            step.position.stack = Some(stack);
            linker.steps.push(Arrival { time, age: 0, step });
        }
    }
}

struct Arrival {
    time: u64,
    age: u8,
    step: AsyncStep,
}

#[derive(Default)]
pub(crate) struct LiveLinker {
    steps: Vec<Arrival>,
    open: HashMap<(FunctionIndex, AsyncCall), Box<OpenSpan>>,
    /// See [`OpenSpan::new`].
    pub(crate) lacks_only_young_polls: bool,
}

impl LiveLinker {
    /// Gives `each` the calls that the steps so far have ended.
    pub(crate) fn link(&mut self, mut each: impl FnMut(&AsyncSpan)) {
        let lacks_only_young_polls = self.lacks_only_young_polls;
        let new = |step: &AsyncStep| {
            OpenSpan::new(step.function, step.id, 0, step.position, lacks_only_young_polls)
        };
        let is_whole_call =
            |it: &mut Arrival| it.step.number == 0 && it.step.outcome != Outcome::Unfinished;
        for Arrival { time, step, .. } in self.steps.extract_if(.., is_whole_call) {
            let mut call = new(&step);
            call.take(step, time);
            each(&call.span);
        }
        self.steps.sort_by_key(|arrival| arrival.time);
        let mut held = Vec::new();
        for arrival in self.steps.drain(..) {
            let key = (arrival.step.function, arrival.step.id);
            let expected = self.open.get(&key).map_or(0, |call| call.next_poll);
            if arrival.step.number != expected && arrival.age < PATIENCE && held.len() < MOST_HELD {
                held.push(arrival);
                continue;
            }
            let mut call = self.open.remove(&key).unwrap_or_else(|| Box::new(new(&arrival.step)));
            call.take(arrival.step, arrival.time);
            match call.span.outcome {
                Outcome::Unfinished => drop(self.open.insert(key, call)),
                _ => each(&call.span),
            }
        }
        self.steps.append(&mut held);
        if self.open.len() > MOST_OPEN {
            let mut polled = Vec::from_iter(self.open.values().map(|call| call.span.end));
            let median = *polled.select_nth_unstable(MOST_OPEN / 2).1;
            self.open.retain(|_, call| call.span.end > median);
        }
    }

    /// Says that the recorder has had time to read every thread again.
    pub(crate) fn age(&mut self) {
        self.steps.iter_mut().for_each(|arrival| arrival.age += 1);
    }

    /// Gives `each` all remaining calls. Those that still wait are cut at `end`.
    pub(crate) fn end(&mut self, end: u64, mut each: impl FnMut(&AsyncSpan)) {
        self.steps.iter_mut().for_each(|arrival| arrival.age = PATIENCE);
        self.link(&mut each);
        for (_, mut call) in self.open.drain() {
            call.end_unfinished(Some(end));
            each(&call.span);
        }
    }

    /// Gives the stacks of the calls that have yet to end new numbers.
    pub(crate) fn renumber_stacks(&mut self, mut renumber: impl FnMut(u32) -> u32) {
        let steps = self.steps.iter_mut().map(|arrival| &mut arrival.step.position);
        for position in steps.chain(self.open.values_mut().map(|call| &mut call.span.position)) {
            position.stack = position.stack.map(&mut renumber);
        }
    }
}
