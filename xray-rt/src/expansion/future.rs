//! The future of a traced async function.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::sled::{Sled, hold_plain};
use crate::probe::PollState;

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
}

/// Logs the end of a poll, also when it unwinds.
struct Exit<'a, S: Sled> {
    polls: &'a mut Polls<S>,
    is_pending: bool,
}

impl<S: Sled, F: Future> Traced<S, F> {
    #[inline(always)]
    pub fn new(sled: S, future: F) -> Self {
        Self { polls: Polls { sled, state: PollState::default() }, future }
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
        if let Some(function) = polls.sled.id()
            && polls.state.has_begun()
        {
            polls.state.enter(function);
        }
        let mut exit = Exit { polls, is_pending: false };
        let result = hold_plain(future.poll(context));
        exit.is_pending = result.is_pending();
        result
    }
}

impl<S: Sled> Drop for Exit<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        let Polls { sled, state } = self.polls;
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
