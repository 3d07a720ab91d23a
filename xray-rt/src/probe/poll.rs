//! Reports the polls of an async call.

use std::mem::MaybeUninit;
use std::task::Waker;

use xray_buffers::AsyncProgress;
use xray_fmt::{FunctionId, Readiness};

use super::dispatch::{check_limit, enter, leave};
use super::embassy;
use super::gate::{Epoch, GATE};
use super::thread::{self, with_state};
use super::waker::{self, Relay, WakeState};
use crate::config::EntryKind;

/// How far the polls of one async call have got.
#[derive(Default)]
pub struct PollState {
    progress: AsyncProgress,
}

/// Room on the stack for what the waker of one poll points to.
pub type WakerRoom<'a> = MaybeUninit<Relay<'a>>;

impl PollState {
    /// For a future that the calling thread is making while its sleds are patched.
    #[inline(always)]
    pub fn made_now() -> Self {
        #[repr(C)]
        struct Made(u64, u32);
        /// It cannot unwind, which spares each async function a landing pad.
        #[inline(never)]
        extern "C" fn made() -> Made {
            thread::time_and_id().map_or(Made(0, 0), |(ticks, thread)| Made(ticks, thread))
        }
        let Made(ticks, thread) = made();
        Self { progress: AsyncProgress::made_at(ticks, thread) }
    }

    /// Begins a poll. The entry of the first is left to the code that has the arguments. Returns the
    /// waker to hand down in place of the executor's, unless a future further out has done that.
    ///
    /// # Safety
    ///
    /// The result must be dropped within `'a`, and be used only by reference until then.
    #[inline(never)]
    pub unsafe fn begin<'a>(
        &mut self,
        function: u32,
        executors: &'a Waker,
        wakes: &'a WakeState,
        room: &'a mut WakerRoom<'a>,
    ) -> Option<Waker> {
        let progress = &mut self.progress;
        let is_outermost = !waker::is_ours(executors) && GATE.epoch().has(Epoch::RECORDING);
        if progress.has_begun() {
            enter_later_poll(function, progress, wakes.take().filter(|_| is_outermost));
        } else if let Some((ticks, maker)) =
            progress.made().filter(|made| is_outermost && made.0 != 0)
            && let Some(state) = Some(thread::current()).filter(|state| state.is_claimed())
        {
            state.first_poll.set((ticks, u64::from(function) << 32 | u64::from(maker)));
        }
        let hands_down = is_outermost && !embassy::is_linked();
        // SAFETY: passed on to the caller.
        hands_down.then(|| unsafe { room.write(Relay::new(executors, wakes)).waker() })
    }

    /// Whether a poll has been recorded, and the call has not finished.
    #[inline(always)]
    pub fn is_recorded_as_pending(&self) -> bool {
        self.progress.is_recorded_as_pending()
    }

    #[inline(always)]
    pub fn count_poll(&mut self, is_pending: bool) {
        self.progress.count_poll(is_pending);
    }

    /// Begins a poll that no waker has asked for.
    pub fn enter(&mut self, function: u32) {
        enter_later_poll(function, &mut self.progress, None);
    }

    #[inline(never)]
    pub fn exit(&mut self, function: u32, is_pending: bool) {
        let kind = if is_pending { EntryKind::TailExit } else { EntryKind::Exit };
        leave(function, kind, |producer, function| {
            producer.exit_poll(function, &mut self.progress, is_pending)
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
                let ended = producer.cancel(function, &self.progress);
                check_limit(producer, function, ended);
            });
        });
    }
}

#[inline(never)]
fn enter_later_poll(function: u32, progress: &mut AsyncProgress, woken: Option<Readiness>) {
    enter(function, &[], |producer, function| producer.enter_poll(function, progress, woken));
}
