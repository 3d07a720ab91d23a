//! Takes what a sled reports to the recorders, the handlers and the triggers.
//!
//! Handlers run before an entry is recorded and after an exit, so a call is not charged for them.

use std::fmt;

use xray_buffers::{Ended, Producer, Text};
use xray_fmt::{Action, Argument, FunctionId};

use super::gate::{Epoch, GATE};
use super::{handlers, hooks, thread};
use crate::config::EntryKind;

/// The number and the name of a type of event.
type EventType = (u16, &'static str);

/// The slow path of the entry trampoline.
pub extern "C" fn entry(function: u32) {
    enter(function, &[], |producer, function| producer.enter(function, &[]));
}

/// The slow path of the exit trampoline.
pub extern "C" fn exit(function: u32) {
    leave(function, EntryKind::Exit, |producer, function| {
        if let Some(ended) = producer.exit(function, Action::Exit) {
            check_limit(producer, function, ended);
        }
    });
}

#[doc(hidden)]
#[inline(never)]
pub fn enter_with(function: u32, arguments: &[Argument]) {
    enter(function, arguments, |producer, function| producer.enter(function, arguments));
}

#[doc(hidden)]
#[inline(never)]
pub fn enter_first_poll(function: u32, arguments: &[Argument]) {
    enter(function, arguments, |producer, function| {
        producer.enter_poll(function, &mut None, 0, arguments)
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

#[inline(always)]
pub(super) fn enter(
    function: u32,
    arguments: &[Argument],
    record: impl FnOnce(&mut Producer, FunctionId),
) {
    let (Some(function), epoch) = (FunctionId::new(function), epoch()) else { return };
    if epoch.has(Epoch::HANDLERS) {
        let kind =
            if arguments.is_empty() { EntryKind::Entry } else { EntryKind::EntryWithArguments };
        match (handlers::ARGUMENTS.get().filter(|_| !arguments.is_empty()), handlers::CALL.get()) {
            (Some(handler), _) => thread::run_handler(|| handler(function, kind, arguments)),
            (None, Some(handler)) => thread::run_handler(|| handler(function, kind)),
            (None, None) => {}
        }
    }
    // A handler may have changed the epoch.
    thread::record(GATE.epoch(), |producer| record(producer, function));
}

#[inline(always)]
pub(super) fn leave(
    function: u32,
    kind: EntryKind,
    record: impl FnOnce(&mut Producer, FunctionId),
) {
    let (Some(function), epoch) = (FunctionId::new(function), epoch()) else { return };
    thread::record(epoch, |producer| record(producer, function));
    if epoch.has(Epoch::HANDLERS)
        && let Some(handler) = handlers::CALL.get()
    {
        thread::run_handler(|| handler(function, kind));
    }
}

#[inline(always)]
fn event(event_type: Option<EventType>, payload: &[u8], size: usize) {
    let epoch = epoch();
    thread::record(epoch, |producer| producer.event(event_type.map(|it| it.0), payload, size));
    if epoch.has(Epoch::HANDLERS) {
        match (event_type, handlers::TYPED_EVENT.get(), handlers::CUSTOM_EVENT.get()) {
            (Some((_, name)), Some(handler), _) => thread::run_handler(|| handler(name, payload)),
            (None, _, Some(handler)) => thread::run_handler(|| handler(payload)),
            _ => {}
        }
    }
}

#[inline(always)]
pub(super) fn check_limit(producer: &Producer, function: FunctionId, Ended { call, ticks }: Ended) {
    let (limit, duration) = (producer.arena().limit(function), ticks.saturating_sub(call.started));
    if limit != 0
        && duration > limit
        && let Some(on_slow_call) = hooks::ON_SLOW_CALL.get()
    {
        on_slow_call(function, duration);
    }
}

/// The epoch, once a forked child that is to be recorded has its buffers.
#[inline(always)]
pub(super) fn epoch() -> Epoch {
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
