//! Finds what each poll on one thread says of its async call.

use xray_fmt::AsyncCall;

use super::span::{AsyncStep, OldCallee, Outcome, Position, Wait};
use crate::log::FunctionIndex;
use crate::walk::hash::call_hash;
use crate::walk::merge::{Collector, Queue};
use crate::walk::times::Times;
use crate::walk::visitor::{Call, Callers, Cancellation, Entry, Visitor};

/// Gives a number to the stack that a call of a function from another stack makes.
pub(super) type StackNumbers<'a> = &'a dyn Fn(Option<u32>, FunctionIndex) -> u32;

/// One of several workers, each of which links the calls that hash to it.
#[derive(Clone, Copy)]
pub(super) struct Shard {
    pub(super) worker: u64,
    pub(super) workers: u64,
}

impl Shard {
    #[inline(always)]
    pub(super) fn has(self, call: AsyncCall) -> bool {
        ((call_hash(call.origin, call.started) >> 32) * self.workers) >> 32 == self.worker
    }
}

struct OpenPoll {
    function: FunctionIndex,
    start: u64,
    is_shown: bool,
    /// The latest callee that it left pending, and the innermost function that waits in that.
    pending_callee: Option<(AsyncCall, FunctionIndex)>,
    old_callee: Option<OldCallee>,
    /// When it became ready, or else the nearest poll around it that has such a time.
    ready_since: Option<u64>,
}

pub(super) struct Polls<'a> {
    shard: Shard,
    queue: Queue<AsyncStep>,
    open: Vec<OpenPoll>,
    stack_numbers: Option<StackNumbers<'a>>,
    /// For each caller of the latest step, outermost first, its own number and that of its stack.
    stacks: Vec<(u64, u32)>,
}

impl<'a> Polls<'a> {
    pub(super) fn new(
        shard: Shard,
        queue: Queue<AsyncStep>,
        stack_numbers: Option<StackNumbers<'a>>,
    ) -> Self {
        Self { shard, queue, open: Vec::new(), stack_numbers, stacks: Vec::new() }
    }

    #[inline(always)]
    fn begin(&mut self, entry: &Entry<'_>, is_shown: bool) {
        if entry.poll().is_some() {
            let Entry { function, start, .. } = *entry;
            let inherited = self.open.last().and_then(|outer| outer.ready_since);
            self.open.push(OpenPoll {
                function,
                start,
                is_shown,
                pending_callee: None,
                old_callee: None,
                ready_since: entry.readiness().map(|it| it.ticks).or(inherited),
            });
        }
    }

    #[inline(always)]
    fn end(&mut self, call: &Call<'_>) {
        let Some((id, number)) = call.poll() else { return };
        let Some(OpenPoll { function, start, is_shown, pending_callee, old_callee, ready_since }) =
            self.open.pop()
        else {
            return;
        };
        let innermost = pending_callee.map(|(_, innermost)| innermost);
        if let Some(outer) = self.open.last_mut() {
            if call.is_tail_exit {
                outer.pending_callee = Some((id, innermost.unwrap_or(function)));
            }
            if id.started < outer.start {
                outer.old_callee = Some(
                    OldCallee::new(function, id.started, old_callee).or_older(outer.old_callee),
                );
            }
        }
        if is_shown && self.shard.has(id) {
            let is_last = !call.is_tail_exit && call.cut.is_none();
            let step = AsyncStep {
                function,
                id,
                thread: call.thread,
                number,
                start,
                times: call.times,
                states: call.states().map(Box::new),
                cut: call.cut,
                outcome: if is_last { Outcome::Finished } else { Outcome::Unfinished },
                result: call.boxed_result(),
                is_shown,
                old_callee,
                ready_since,
                made: call.readiness().filter(|it| it.is_new),
                wait: match innermost {
                    _ if call.cut.is_some() => Wait::Unknown,
                    Some(_) => Wait::Callee(innermost),
                    None => Wait::Itself,
                },
                position: self.position(function, call.callers()),
                caller_number: call.callers().innermost().map(|caller| caller.number),
                arguments: call.arguments().into(),
            };
            self.queue.push(call.end, step);
        }
    }

    #[inline(always)]
    fn position(&mut self, function: FunctionIndex, callers: Callers<'_>) -> Position {
        Position {
            caller: callers.innermost().map(|caller| caller.function),
            is_recursive: self
                .open
                .iter()
                .rev()
                .any(|outer| outer.function == function && outer.is_shown),
            stack: self
                .stack_numbers
                .map(|numbers| numbers(self.stack_of(callers, numbers), function)),
        }
    }

    /// Only the callers that have changed since the latest step are looked up.
    fn stack_of(&mut self, callers: Callers<'_>, numbers: StackNumbers<'_>) -> Option<u32> {
        let is_open =
            |depth, number| callers.at(depth).is_some_and(|caller| caller.number == number);
        while self.stacks.last().is_some_and(|last| !is_open(self.stacks.len() - 1, last.0)) {
            self.stacks.pop();
        }
        while let Some(caller) = callers.at(self.stacks.len()) {
            let stack = numbers(self.stacks.last().map(|last| last.1), caller.function);
            self.stacks.push((caller.number, stack));
        }
        self.stacks.last().map(|last| last.1)
    }
}

impl Visitor<'_> for Polls<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.begin(entry, true);
    }

    #[inline(always)]
    fn enter_hidden(&mut self, entry: &Entry<'_>) {
        self.begin(entry, false);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        self.end(call);
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.end(call);
    }

    fn cancel(&mut self, cancellation: &Cancellation, callers: Callers<'_>) {
        let &Cancellation { function, thread, time, call, next_poll, .. } = cancellation;
        if let Some(outer) = self.open.last_mut() {
            outer.pending_callee.take_if(|(callee, _)| *callee == call);
            if call.started < outer.start {
                outer.old_callee =
                    Some(OldCallee::new(function, call.started, None).or_older(outer.old_callee));
            }
        }
        if self.shard.has(call) {
            let step = AsyncStep {
                function,
                id: call,
                thread,
                number: next_poll,
                start: time,
                times: Times::default(),
                states: None,
                cut: None,
                outcome: Outcome::Cancelled,
                result: None,
                is_shown: false,
                old_callee: None,
                ready_since: None,
                made: None,
                wait: Wait::Unknown,
                position: self.position(function, callers),
                caller_number: callers.innermost().map(|caller| caller.number),
                arguments: Box::default(),
            };
            self.queue.push(time, step);
        }
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.queue.is_full()
    }
}

impl Collector<'_> for Polls<'_> {
    type Item = AsyncStep;

    fn queue(&mut self) -> &mut Queue<AsyncStep> {
        &mut self.queue
    }
}
