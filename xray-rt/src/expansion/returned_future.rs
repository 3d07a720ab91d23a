//! Wraps the future that a plain function returns. The function's own run is the first poll.
//!
//! The attribute sees only how a type is spelled, so the compiler picks the method of [`Made`]: an
//! inherent one if the type meets its bound, and otherwise that of [`Unwrappable`].

use std::pin::Pin;

use super::future::{Polls, Traced};
use super::sled::Sled;

/// The guard of a function that is making its future. To drop it ends the call.
pub struct Making<S: Sled>(Option<Polls<S>>);

impl<S: Sled> Making<S> {
    #[inline(always)]
    pub fn new(sled: S) -> Self {
        Self(Some(Polls::new(sled)))
    }

    /// Ends the first poll, and leaves the call pending.
    #[inline(always)]
    fn suspend(mut self) -> Polls<S> {
        let mut polls = self.0.take().expect("only this takes it");
        polls.exit(true);
        polls.note_ready();
        polls
    }
}

impl<S: Sled> Drop for Making<S> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(polls) = &mut self.0 {
            polls.exit(false);
        }
    }
}

/// A function's result, and its guard.
pub struct Made<F, S: Sled>(pub F, pub Making<S>);

impl<F: Future, S: Sled> Made<F, S> {
    /// For a function that returns `impl Future`.
    #[inline(always)]
    pub fn wrap(self) -> Traced<S, F> {
        Traced::resume(self.1.suspend(), self.0)
    }
}

impl<F: BoxedFuture, S: Sled> Made<F, S> {
    /// For a function that returns a boxed future. It allocates only while tracing is on.
    #[inline(always)]
    pub fn box_again(self) -> F {
        let Self(future, making) = self;
        let polls = making.suspend();
        if polls.is_recorded_as_pending() {
            F::from_traced(Traced::resume(polls, future))
        } else {
            future
        }
    }
}

/// Ends the call with the making, for a result whose type has no room for a wrapper.
pub trait Unwrappable<F>: Sized {
    fn wrap(self) -> F;

    #[inline(always)]
    fn box_again(self) -> F {
        self.wrap()
    }
}

impl<F, S: Sled> Unwrappable<F> for Made<F, S> {
    #[inline(always)]
    fn wrap(self) -> F {
        self.0
    }
}

pub trait BoxedFuture: Sized {
    fn from_traced<S: Sled>(traced: Traced<S, Self>) -> Self;
}

macro_rules! boxed_futures {
    ($([$($bounds:tt)*] $boxed:ty;)*) => {$(
        impl<'a, T> BoxedFuture for $boxed {
            #[cold]
            fn from_traced<S: Sled>(traced: Traced<S, Self>) -> Self {
                type Boxed<'a, T> = Box<dyn Future<Output = T> $($bounds)* + 'a>;
                // SAFETY: this changes only the lifetime. The wrapper borrows nothing, and the
                // future in it is valid for `'a`. The compiler would also want `T: 'a`, which the
                // traced function need not promise, but the wrapper never stores a `T`.
                unsafe { std::mem::transmute::<Boxed<'_, T>, Boxed<'a, T>>(Box::new(traced)) }.into()
            }
        }
    )*};
}

boxed_futures! {
    [] Pin<Box<dyn Future<Output = T> + 'a>>;
    [+ Send] Pin<Box<dyn Future<Output = T> + Send + 'a>>;
    [+ Send + Sync] Pin<Box<dyn Future<Output = T> + Send + Sync + 'a>>;
    [+ Unpin] Box<dyn Future<Output = T> + Unpin + 'a>;
    [+ Send + Unpin] Box<dyn Future<Output = T> + Send + Unpin + 'a>;
}
