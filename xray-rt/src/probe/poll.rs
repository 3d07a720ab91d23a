//! Links the polls of an async call.

use xray_buffers::Ended;
use xray_fmt::{Action, Argument, AsyncCall, FunctionId};

use super::dispatch::{check_limit, enter, epoch, leave};
use super::thread;
use super::waiting::Ticket;
use crate::config::EntryKind;

/// How far the polls of one async call have got.
#[derive(Default)]
pub struct PollState {
    /// `None` until a poll has been recorded, and again once the call has finished.
    call: Option<AsyncCall>,
    /// This counts while tracing is off too, so that reports know when they lack polls.
    next_poll: u16,
    /// Lets a trigger see the call while no thread is in it.
    ticket: Option<Ticket>,
}

impl PollState {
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
