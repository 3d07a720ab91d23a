// What several shapes use.
#![allow(dead_code)]
use std::cell::RefCell;
use std::future::Future;
use std::task::{Context, Poll, Waker};

thread_local!(static SEEN: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });
pub fn note(what: &'static str) {
    SEEN.with_borrow_mut(|s| s.push(what));
}
pub fn seen() -> String {
    SEEN.take().join(" ")
}

pub struct Tag(pub &'static str);
impl Drop for Tag {
    fn drop(&mut self) {
        note(self.0);
    }
}

pub fn run<F: Future>(f: F) -> F::Output {
    let mut f = std::pin::pin!(f);
    loop {
        if let Poll::Ready(v) = f.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return v;
        }
    }
}

/// Pending on the first poll, ready on the second.
pub fn pause() -> impl Future<Output = ()> + Send + Sync {
    let mut waited = false;
    std::future::poll_fn(move |_| if std::mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending })
}
