//! Takes what a sled reports to the recorders, the handlers and the triggers.
//!
//! Handlers run before an entry is recorded and after an exit, so a call is not charged for them.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use xray_buffers::{CallSample, Ended, Producer, Text};
use xray_fmt::{Argument, FunctionId, Readiness, ResultKind};

use super::formatting::unless_nested;
use super::gate::{Epoch, GATE};
use super::state::State;
use super::thread::{self, signal_stack, with_state};
use super::{handlers, hooks};
use crate::config::EntryKind;
use crate::os::{keeping_errno, stack};

/// The number and the name of a type of event.
type EventType = (u16, &'static str);

/// The slow path of the entry trampoline, for the sled at the address `sled`.
#[inline]
pub fn entry(function: u32, stack_pointer: usize, sled: usize) {
    enter(function, &[], |producer, function| {
        if producer.innermost_stack_pointer() <= stack_pointer {
            cut_abandoned(producer, stack_pointer, Some(sled));
        }
        producer.enter(function, &[], stack_pointer);
    });
}

/// The slow path of the exit trampoline.
#[inline]
pub fn exit(function: u32) {
    leave(function, EntryKind::Exit, |producer, function| producer.exit(function));
}

/// `arguments` must be a variable of the traced function, since its address stands for that frame.
#[doc(hidden)]
#[inline(never)]
pub fn enter_with(function: u32, arguments: &[Argument]) {
    let below_frame = stack::pointer();
    enter(function, arguments, |producer, function| {
        if producer.innermost_stack_pointer() < below_frame {
            cut_abandoned(producer, below_frame, None);
        }
        producer.enter(function, arguments, arguments.as_ptr().addr().max(below_frame));
    });
}

#[doc(hidden)]
#[inline(never)]
pub fn enter_first_poll(function: u32, arguments: &[Argument]) {
    let state = thread::existing().filter(|state| state.is_claimed());
    let (ticks, ids) = state.map_or((0, 0), |state| state.first_poll.take());
    enter(function, arguments, |producer, function| {
        let made = Readiness { is_new: true, ticks, thread: ids as u32 };
        let is_its_own = ids >> 32 == function.get().into();
        producer.enter_first_poll(function, is_its_own.then_some(made), arguments);
    });
}

#[inline(never)]
pub fn log_bytes(event_type: Option<EventType>, payload: &[u8]) {
    event(event_type, payload, payload.len());
}

#[inline(never)]
pub fn log_text(event_type: Option<EventType>, text: fmt::Arguments<'_>) {
    // Formatting runs the program's own code, which may be traced, so it comes first.
    Text::with(text, |text| event(event_type, text.kept(), text.size()));
}

/// Logs what the innermost call, which is of `function`, is about to return.
#[inline(never)]
pub fn log_result(function: u32, kind: ResultKind, text: fmt::Arguments<'_>) {
    let Some(function) = FunctionId::new(function).filter(|_| epoch().has(Epoch::RECORDING)) else {
        return;
    };
    let log = |text: &str| with_state(|state| state.record(|it| it.result(function, kind, text)));
    let log_start = |text: &Text| {
        let text = str::from_utf8(text.kept()).unwrap_or_default();
        let start = &text[..text.floor_char_boundary(Producer::MAX_RESULT_SIZE)];
        if start.len() == text.len() {
            return log(text);
        }
        Text::with(format_args!("{start}…"), |it| {
            log(str::from_utf8(it.kept()).unwrap_or_default())
        });
    };
    unless_nested(|| Text::with(text, log_start)).unwrap_or_else(|| log("…"));
}

/// A call begins no deeper in the stack than the innermost open call, so `longjmp` may have left
/// that one. It has not if the thread is on another stack, or if the new call's `sled` is inlined
/// into the same machine function, in which the stack pointer can rise.
#[cold]
pub(super) fn cut_abandoned(producer: &mut Producer, stack_pointer: usize, sled: Option<usize>) {
    let Some(shares_frame) = hooks::SHARES_FRAME.get() else { return };
    producer.cut_abandoned(stack_pointer, &|function, its_stack_pointer| {
        !sled.is_some_and(|sled| shares_frame(sled, function))
            && !signal_stack().contains(stack_pointer)
            && stack::is_one_stack(its_stack_pointer..stack_pointer)
    });
}

#[inline(always)]
pub(super) fn enter(
    function: u32,
    arguments: &[Argument],
    mut record: impl FnMut(&mut Producer, FunctionId),
) {
    let Some(function) = FunctionId::new(function) else { return };
    with_state(|state| {
        if epoch().has(Epoch::HANDLERS) {
            let kind =
                if arguments.is_empty() { EntryKind::Entry } else { EntryKind::EntryWithArguments };
            match (
                handlers::ARGUMENTS.get().filter(|_| !arguments.is_empty()),
                handlers::CALL.get(),
            ) {
                (Some(handler), _) => run_handler(state, || {
                    handlers::with_arguments(arguments, |it| handler(function, kind, it))
                }),
                (None, Some(handler)) => run_handler(state, || handler(function, kind)),
                (None, None) => {}
            }
        }
        state.record(|producer| {
            record(producer, function);
            if panicking() {
                producer.entered_in_panic(function);
            } else {
                producer.end_unwinding();
            }
        });
    });
}

/// `record` returns the call if it has ended.
#[inline(always)]
pub(super) fn leave(
    function: u32,
    kind: EntryKind,
    mut record: impl FnMut(&mut Producer, FunctionId) -> Option<Ended>,
) {
    let Some(function) = FunctionId::new(function) else { return };
    with_state(|state| {
        let (epoch, mut sample) = (epoch(), None);
        state.record(|producer| {
            let is_panicking = panicking();
            if is_panicking {
                producer.exiting_in_panic(function);
            }
            let ended = record(producer, function);
            if !is_panicking {
                producer.end_unwinding();
            }
            check_limit(producer, function, ended);
            if hooks::ON_CALL_SAMPLE.get().is_some() {
                sample = match ended {
                    Some(ended) => producer.sample_exit(ended, kind == EntryKind::TailExit),
                    None => producer.sample_tail_call(),
                };
            }
        });
        if let Some(sample) = sample {
            report_sample(state, function, sample);
        }
        if epoch.has(Epoch::HANDLERS)
            && let Some(handler) = handlers::CALL.get()
        {
            run_handler(state, || handler(function, kind));
        }
    });
}

#[inline(never)]
fn report_sample(state: &State, function: FunctionId, sample: CallSample) {
    if let Some(ticks) =
        hooks::ON_CALL_SAMPLE.get().and_then(|it| keeping_errno(|| it(function, sample)))
    {
        state.record(|producer| producer.note_own_work(ticks));
    }
}

#[inline(always)]
fn event(event_type: Option<EventType>, payload: &[u8], size: usize) {
    with_state(|state| {
        let epoch = epoch();
        state.record(|producer| producer.event(event_type.map(|it| it.0), payload, size));
        if epoch.has(Epoch::HANDLERS) {
            match (event_type, handlers::TYPED_EVENT.get(), handlers::CUSTOM_EVENT.get()) {
                (Some((_, name)), Some(handler), _) => {
                    run_handler(state, || handler(name, payload))
                }
                (None, _, Some(handler)) => run_handler(state, || handler(payload)),
                _ => {}
            }
        }
    });
}

/// Runs a user's `handler`, unless this is inside one, and keeps its panic from the traced code.
#[inline(always)]
fn run_handler(state: &State, handler: impl FnOnce()) {
    if !state.in_handler.load(Relaxed) {
        state.in_handler.store(true, Relaxed);
        // SAFETY: a state that is not always in a handler has been claimed by this thread.
        unsafe { state.errno.get().keep(|| drop(catch_unwind(AssertUnwindSafe(handler)))) };
        state.in_handler.store(false, Relaxed);
    }
}

#[inline(always)]
pub(super) fn check_limit(producer: &Producer, function: FunctionId, ended: Option<Ended>) {
    if let Some(Ended { started, ticks }) = ended
        && let limit @ 1.. = producer.arena().limit(function)
        && ticks.saturating_sub(started) > limit
        && let Some(on_slow_call) = hooks::ON_SLOW_CALL.get()
    {
        on_slow_call(function, ticks - started);
    }
}

/// The epoch, once a forked child that is to be recorded has its buffers.
#[inline(always)]
fn epoch() -> Epoch {
    settle_after_fork();
    GATE.epoch()
}

/// A forked child gets its buffers only when it first uses the runtime, so that one that only calls
/// `exec` gets no log.
#[inline(always)]
pub fn settle_after_fork() {
    if GATE.epoch().has(Epoch::NEW_CHILD)
        && let Some(settle) = hooks::ON_NEW_CHILD.get()
    {
        settle();
    }
}
