//! Lends a thread its [`Producer`], and takes all producers back when recording ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use xray_buffers::{Producer, with_signals_blocked};
use xray_fmt::Loss;

use super::gate::{Epoch, GATE};
use super::state::{self, IGNORED, State};
use super::{hooks, thread};
use crate::os::code;

/// How long the end of a recording waits for threads that are in the middle of a record.
const BUSY_WAIT: Duration = Duration::from_millis(100);

impl State {
    /// Lends the calling thread's producer to `write`, if something is recording.
    #[inline(always)]
    pub(super) fn record(&self, write: impl FnOnce(&mut Producer)) {
        let is_done = self.exclusively(|| {
            let epoch = GATE.epoch();
            if epoch.has(Epoch::RECORDING) {
                // SAFETY: `busy` is ours, and the gate was read after it. A state that could be
                // made busy has been claimed by this thread.
                unsafe {
                    self.errno.get().keep(|| {
                        self.producer_in(epoch.0).or_else(|| self.catch_up(epoch)).map(write)
                    })
                };
            }
        });
        if !is_done {
            self.count_refusal();
        }
    }

    #[cold]
    fn count_refusal(&self) {
        if !std::ptr::eq(self, &IGNORED) {
            let cause = if self.is_claimed() { Loss::Reentered } else { Loss::NoBuffer };
            GATE.with_arena(|arena| arena.count_loss(cause));
        }
    }

    /// Gets a producer for the current arena, and tells it of `epoch`.
    ///
    /// # Safety
    ///
    /// As for [`State::producer_in`].
    #[cold]
    #[inline(never)]
    #[expect(clippy::mut_from_ref, reason = "the caller has it to itself")]
    unsafe fn catch_up(&self, epoch: Epoch) -> Option<&mut Producer> {
        let arena = GATE.arena()?;
        // SAFETY: passed on to the caller.
        let current = unsafe { self.take_producer() }.filter(|it| Arc::ptr_eq(it.arena(), &arena));
        let Some(mut producer) = current.or_else(|| Producer::attach(arena.clone())) else {
            arena.count_loss(Loss::NoBuffer);
            return None;
        };
        hooks::ON_THREAD_RECORDS.get().map(with_signals_blocked);
        self.signal_stack.set(self.signal_stack.get().refreshed());
        producer.catch_up(epoch.0);
        producer.set_sampling_calls(hooks::ON_CALL_SAMPLE.get().is_some());
        let is_fast = epoch.is_plain_recording() && arena.clock().is_counter();
        // SAFETY: passed on to the caller.
        unsafe {
            self.put_producer(producer, epoch.0, is_fast);
            self.producer_in(epoch.0)
        }
    }
}

/// Notes the calling thread's name if it has records, and the name has changed.
pub fn note_thread_name() {
    if let Some(state) = thread::existing().filter(|state| state.has_producer()) {
        state.record(Producer::check_name);
    }
}

/// Drops the producers of all threads, so that no thread keeps an arena. Returns false if some
/// thread may still have one.
///
/// # Safety
///
/// The gate must not say [`Epoch::RECORDING`] until this returns, and no other thread may call it.
pub unsafe fn take_all_producers() -> bool {
    if state::all().next().is_none() {
        return true;
    }
    code::prepare_to_synchronise();
    let start = Instant::now();
    let is_idle = |state: &State| {
        while state.busy.load(Acquire) && start.elapsed() < BUSY_WAIT {
            std::thread::sleep(Duration::from_micros(50));
        }
        !state.busy.load(Acquire)
    };
    // SAFETY: after the barrier, a thread that sets `busy` finds that nothing records.
    let take = |state: &State| is_idle(state).then(|| drop(unsafe { state.take_producer() }));
    code::synchronise_cores() && state::all().filter(|state| take(state).is_none()).count() == 0
}
