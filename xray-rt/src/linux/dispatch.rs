//! Takes what a sled reports to the recorders, the handlers and the triggers.
//!
//! Handlers run before an entry is recorded and after an exit, so a call is not charged for them.

use std::fmt;

use xray_buffers::{Ended, Producer, Text};
use xray_fmt::{Action, Argument, AsyncCall, FunctionId};

use super::gate::{Epoch, GATE};
use super::triggers::{self, Ticket};
use super::{handlers, record_link, thread};
use crate::EntryKind;
use crate::event::EventType;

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

/// How far the polls of one async call have got.
#[derive(Default)]
pub struct Progress {
    /// `None` until a poll has been recorded, and again once the call has finished.
    call: Option<AsyncCall>,
    /// This counts while tracing is off too, so that reports know when they lack polls.
    next_poll: u16,
    /// Lets a trigger see the call while no thread is in it.
    ticket: Option<Ticket>,
}

impl Progress {
    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        self.next_poll != 0
    }

    #[inline(always)]
    pub fn count_poll(&mut self, is_pending: bool) {
        if is_pending {
            self.next_poll = Argument::next_poll(self.next_poll);
        } else {
            (self.call, self.ticket) = (None, None);
        }
    }

    #[inline(never)]
    pub fn enter(&mut self, function: u32) {
        enter(function, &[], |producer, function| {
            producer.enter_poll(function, &mut self.call, self.next_poll, &[]);
        });
    }

    #[inline(never)]
    pub fn exit(&mut self, function: u32, is_pending: bool) {
        let (kind, action) = if is_pending {
            (EntryKind::TailExit, Action::TailExit)
        } else {
            (EntryKind::Exit, Action::Exit)
        };
        leave(function, kind, |producer, function| {
            let poll = producer.exit(function, action);
            if !self.has_begun() {
                self.call = poll.map(|poll| poll.call);
            }
            let (Some(poll), Some(call)) = (poll, self.call) else { return };
            let limit = producer.arena().limit(function);
            if !is_pending {
                check_limit(producer, function, Ended { call, ..poll });
            } else if limit != 0 && self.ticket.is_none() {
                self.ticket = Ticket::new(function, call.started + limit);
            }
        });
    }

    #[inline(never)]
    pub fn cancel(&self, function: u32) {
        if let (Some(function), Some(call)) = (FunctionId::new(function), self.call) {
            thread::record(epoch(), |producer| {
                let ended = producer.cancel(function, call, self.next_poll);
                check_limit(producer, function, ended);
            });
        }
    }
}

#[inline(always)]
fn enter(function: u32, arguments: &[Argument], record: impl FnOnce(&mut Producer, FunctionId)) {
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
    // A handler may have toggled.
    thread::record(GATE.epoch(), |producer| record(producer, function));
}

#[inline(always)]
fn leave(function: u32, kind: EntryKind, record: impl FnOnce(&mut Producer, FunctionId)) {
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
fn check_limit(producer: &Producer, function: FunctionId, Ended { call, ticks }: Ended) {
    let (limit, duration) = (producer.arena().limit(function), ticks.saturating_sub(call.started));
    if limit != 0 && duration > limit {
        triggers::on_slow_call(function, duration);
    }
}

#[inline(always)]
fn epoch() -> Epoch {
    if GATE.epoch().has(Epoch::UNANNOUNCED) {
        record_link::announce_child();
    }
    GATE.epoch()
}
