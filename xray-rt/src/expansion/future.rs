//! The future of a traced async function.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::sled::{Sled, hold_plain};
use crate::probe::{GATE, PollState, WakeState, WakerRoom};

/// Names the result of a function type, which stable Rust allows to be `!`.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

/// Lets the attribute give a result type a span of its choice.
pub type Same<T> = T;

/// Puts sleds around each poll of `F`. The first poll's entry is left to the code that has the
/// arguments, which calls [`crate::probe::enter_first_poll`].
///
/// To drop a pending future counts as one more poll, so its destructors are the call's own time.
pub struct Traced<S: Sled, F> {
    /// Takes no room. It makes the compiler lay out `PollState` now, and not at the bottom of a
    /// long chain of futures, where that would pass the recursion limit one function sooner.
    _first: [PollState; 0],
    /// Dropped after `Traced::drop` has begun that last poll, and before `polls` ends it.
    future: F,
    polls: Polls<S>,
}

pub(super) struct Polls<S: Sled> {
    sled: S,
    state: PollState,
    wakes: WakeState,
}

/// Logs the end of a poll, also when it unwinds.
struct Exit<'a, S: Sled> {
    sled: S,
    state: &'a mut PollState,
    is_pending: bool,
}

impl<S: Sled, F> Traced<S, F> {
    #[inline(always)]
    pub fn new(sled: S, future: F) -> Self {
        let mut polls = Polls::new(sled);
        if sled.patched().is_some() {
            polls.state = PollState::made_now();
        }
        Self::resume(polls, future)
    }

    #[inline(always)]
    pub(super) fn resume(polls: Polls<S>, future: F) -> Self {
        Self { _first: [], future, polls }
    }
}

impl<S: Sled, F: Future> Future for Traced<S, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out, not by `Drop` either, and `Traced` is `Unpin` only
        // if `F` is.
        let (polls, future) = unsafe {
            let Self { polls, future, .. } = self.get_unchecked_mut();
            (polls, Pin::new_unchecked(future))
        };
        let (Polls { sled, state, wakes }, mut room) = (polls, WakerRoom::uninit());
        let own_waker = match sled.id() {
            // SAFETY: the waker is only lent to `own_context`, and is dropped before `room`.
            Some(function) => unsafe { state.begin(function, context.waker(), wakes, &mut room) },
            None => None,
        };
        let mut exit = Exit { sled: *sled, state, is_pending: false };
        let mut own_context = own_waker.as_ref().map(Context::from_waker);
        // One call of `poll`, so that the compiler does not inline it twice.
        let context = match &mut own_context {
            Some(own) => std::ptr::from_mut(own).cast::<Context<'_>>(),
            None => std::ptr::from_mut(context),
        };
        // SAFETY: either context outlives the call. The cast changes only a lifetime, which `poll`
        // cannot depend on.
        let result = hold_plain(future.poll(unsafe { &mut *context }));
        exit.is_pending = result.is_pending();
        result
    }
}

impl<S: Sled> Polls<S> {
    #[inline(always)]
    pub(super) fn new(sled: S) -> Self {
        Self { sled, state: PollState::default(), wakes: WakeState::default() }
    }

    #[inline(always)]
    pub(super) fn exit(&mut self, is_pending: bool) {
        drop(Exit { sled: self.sled, state: &mut self.state, is_pending });
    }

    /// Notes that the future can be polled from now on, without a wake.
    #[inline(always)]
    pub(super) fn note_ready(&self) {
        if self.is_recorded_as_pending() {
            self.wakes.note_wake();
        }
    }

    #[inline(always)]
    pub(super) fn is_recorded_as_pending(&self) -> bool {
        self.state.is_recorded_as_pending()
    }
}

impl<S: Sled> Drop for Exit<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(function) = self.sled.id() {
            self.state.exit(function, self.is_pending);
        }
        self.state.count_poll(self.is_pending);
    }
}

impl<S: Sled, F> Drop for Traced<S, F> {
    #[inline]
    fn drop(&mut self) {
        if let Some(function) = self.polls.sled.patched() {
            begin_cancelling(&mut self.polls.state, function);
        }
    }
}

impl<S: Sled> Drop for Polls<S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(function) = self.sled.patched() {
            finish_cancelling(&mut self.state, function);
        }
    }
}

// These two are `extern "C"`, and so cannot unwind, which spares each async function a landing pad.

#[inline(never)]
extern "C" fn begin_cancelling(state: &mut PollState, function: u32) {
    if state.is_recorded_as_pending() && GATE.epoch().is_open() {
        state.enter(function);
    }
}

#[inline(never)]
extern "C" fn finish_cancelling(state: &mut PollState, function: u32) {
    if state.is_recorded_as_pending() && GATE.epoch().is_open() {
        state.exit(function, true);
        state.count_poll(true);
        state.cancel(function);
    }
}
