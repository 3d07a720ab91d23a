//! The future of a traced async function.

use std::pin::Pin;
use std::task::{Context, Poll};

use xray_fmt::{Action, Argument, AsyncCall, FunctionId};

use super::Sled;
use crate::system::thread;

/// Names the result of a function type, which stable Rust allows to be `!`.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

/// Puts sleds around each poll of `F`, which itself calls [`enter_first_poll`].
pub struct Traced<S: Sled, F> {
    /// First, so that a cancellation is logged before the destructors that it runs.
    polls: Polls<S>,
    future: F,
}

struct Polls<S: Sled> {
    sled: S,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    /// `None` until a poll has been recorded, and again once the call has finished.
    call: Option<AsyncCall>,
    /// This counts while tracing is off too, so that reports know when they lack polls.
    next_poll: u16,
}

/// Logs the end of a poll, also when it unwinds.
struct Exit<'a, S: Sled> {
    polls: &'a mut Polls<S>,
    is_pending: bool,
}

impl<S: Sled, F: Future> Traced<S, F> {
    #[inline(always)]
    pub fn new(sled: S, future: F) -> Self {
        Self { polls: Polls { sled, progress: Progress::default() }, future }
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
            && polls.progress.next_poll != 0
        {
            polls.progress.enter(function);
        }
        let mut exit = Exit { polls, is_pending: false };
        let result = super::hold_plain(future.poll(context));
        exit.is_pending = result.is_pending();
        result
    }
}

impl<S: Sled> Drop for Exit<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        let Polls { sled, progress } = self.polls;
        if let Some(function) = sled.id() {
            progress.exit(function, self.is_pending);
        }
        if self.is_pending {
            progress.next_poll = Argument::next_poll(progress.next_poll);
        } else {
            progress.call = None;
        }
    }
}

impl<S: Sled> Drop for Polls<S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(function) = self.sled.id() {
            self.progress.cancel(function);
        }
    }
}

#[inline(never)]
pub fn enter_first_poll(function: u32, arguments: &[Argument]) {
    let Some(function) = FunctionId::new(function) else { return };
    thread::record(|producer| producer.enter_poll(function, &mut None, 0, arguments));
}

impl Progress {
    #[inline(never)]
    fn enter(&mut self, function: u32) {
        let Some(function) = FunctionId::new(function) else { return };
        thread::record(|producer| {
            producer.enter_poll(function, &mut self.call, self.next_poll, &[])
        });
    }

    #[inline(never)]
    fn exit(&mut self, function: u32, is_pending: bool) {
        let Some(function) = FunctionId::new(function) else { return };
        thread::record(|producer| {
            let call =
                producer.exit(function, if is_pending { Action::TailExit } else { Action::Exit });
            if self.next_poll == 0 {
                self.call = call;
            }
        });
    }

    #[inline(never)]
    fn cancel(&self, function: u32) {
        if let (Some(function), Some(call)) = (FunctionId::new(function), self.call) {
            thread::record(|producer| producer.cancel(function, call, self.next_poll));
        }
    }
}
