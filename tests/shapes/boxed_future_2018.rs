// edition 2018
// In this edition an async block captures whole variables, and a unit struct is dropped with the future.
#![deny(warnings)]
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Waker};
use xray_rt::xray;

static RELEASED: AtomicU8 = AtomicU8::new(0);

struct Guard;
impl Drop for Guard {
    fn drop(&mut self) {
        RELEASED.fetch_add(1, SeqCst);
    }
}

struct Job {
    id: u8,
    _guard: Guard,
}

#[xray]
fn boxed(job: Job) -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async move { assert_eq!((job.id, RELEASED.load(SeqCst)), (1, 0)) })
}

#[xray]
async fn by_pattern(Guard: Guard) {
    assert_eq!(RELEASED.load(SeqCst), 1);
}

fn main() {
    let context = &mut Context::from_waker(Waker::noop());
    assert!(boxed(Job { id: 1, _guard: Guard }).as_mut().poll(context).is_ready());
    assert!(Box::pin(by_pattern(Guard)).as_mut().poll(context).is_ready());
    assert_eq!(RELEASED.load(SeqCst), 2);
}
