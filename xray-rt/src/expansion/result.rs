//! Lets `#[xray(err, ret)]` see what a function returns.

use std::pin::Pin;
use std::task::{Context, Poll};

/// Runs the body of a plain function, so that every way to return from it comes back here. As a
/// `FnOnce`, it can return a borrow of what it captures.
#[inline(always)]
pub fn run_body<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Shows `report` the output of a future. It takes no more room than the future.
pub struct Reporting<F, R> {
    future: F,
    report: R,
}

impl<F: Future, R: Fn(&F::Output)> Reporting<F, R> {
    #[inline(always)]
    pub fn new(future: F, report: R) -> Self {
        Self { future, report }
    }
}

impl<F: Future, R: Fn(&F::Output)> Future for Reporting<F, R> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out, and this type has no `Drop` or `Unpin` of its own.
        let (future, report) = unsafe {
            let Self { future, report } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), report)
        };
        let poll = future.poll(context);
        if let Poll::Ready(output) = &poll {
            report(output);
        }
        poll
    }
}
