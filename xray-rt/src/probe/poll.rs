//! Reports the polls of an async call.

use xray_buffers::AsyncProgress;
use xray_fmt::FunctionId;

use super::dispatch::{check_limit, enter, leave};
use super::thread::with_state;
use crate::config::EntryKind;

/// How far the polls of one async call have got.
#[derive(Default)]
pub struct PollState(AsyncProgress);

impl PollState {
    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        self.0.has_begun()
    }

    /// Whether a poll has been recorded, and the call has not finished.
    #[inline(always)]
    pub fn is_recorded_as_pending(&self) -> bool {
        self.0.is_recorded_as_pending()
    }

    #[inline(always)]
    pub fn count_poll(&mut self, is_pending: bool) {
        self.0.count_poll(is_pending);
    }

    #[inline(never)]
    pub fn enter(&mut self, function: u32) {
        enter(function, &[], |producer, function| producer.enter_poll(function, &mut self.0));
    }

    #[inline(never)]
    pub fn exit(&mut self, function: u32, is_pending: bool) {
        let kind = if is_pending { EntryKind::TailExit } else { EntryKind::Exit };
        leave(function, kind, |producer, function| {
            producer.exit_poll(function, &mut self.0, is_pending)
        });
    }

    #[inline(never)]
    pub fn cancel(&self, function: u32) {
        let Some(function) = FunctionId::new(function).filter(|_| self.is_recorded_as_pending())
        else {
            return;
        };
        with_state(|state| {
            state.record(|producer| {
                let ended = producer.cancel(function, &self.0);
                check_limit(producer, function, ended);
            });
        });
    }
}
