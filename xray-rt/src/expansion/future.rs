//! The future of a traced async function.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::sled::{Sled, hold_plain};
use crate::probe::{PollState, WakeState, WakerRoom};

/// Names the result of a function type, which stable Rust allows to be `!`.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

/// Puts sleds around each poll of `F`, which itself calls [`crate::probe::enter_first_poll`].
pub struct Traced<S: Sled, F> {
    /// First, so that a cancellation is logged before the destructors that it runs.
    polls: Polls<S>,
    future: F,
}

struct Polls<S: Sled> {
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

impl<S: Sled, F: Future> Traced<S, F> {
    #[inline(always)]
    pub fn new(sled: S, future: F) -> Self {
        let state =
            if sled.patched().is_some() { PollState::made_now() } else { PollState::default() };
        Self { polls: Polls { sled, state, wakes: WakeState::default() }, future }
    }
}

impl<S: Sled, F: Future> Future for Traced<S, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out, and `Traced` has no `Drop` or `Unpin` of its own.
        let (polls, future) = unsafe {
            let Self { polls, future } = self.get_unchecked_mut();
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

impl<S: Sled> Drop for Exit<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        let (sled, state) = (self.sled, &mut self.state);
        if let Some(function) = sled.id() {
            state.exit(function, self.is_pending);
        }
        state.count_poll(self.is_pending);
    }
}

impl<S: Sled> Drop for Polls<S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(function) = self.sled.id() {
            self.state.cancel(function);
        }
    }
}
