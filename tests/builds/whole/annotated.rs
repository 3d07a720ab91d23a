//! A program that has the runtime among its own dependencies.

use std::hint::black_box;
use std::task::{Context, Poll, Waker};

use xray_rt::{xray, xray_block};

struct Cache<T>(T);

impl<T: Copy> Cache<T> {
    #[xray(args(id))]
    #[inline(never)]
    fn get(&self, id: u64) -> u64 {
        store::get(id)
    }
}

#[xray(name = "GET /")]
#[inline(never)]
fn renamed() {
    black_box(());
}

#[inline(never)]
fn has_block() {
    xray_block!("inside", { store::get(1) });
}

#[xray(args(id), ret)]
async fn serve(id: u64) -> u64 {
    let mut is_first = true;
    std::future::poll_fn(|_| {
        if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
    store::get(id)
}

fn main() {
    Cache(1_u8).get(7);
    Cache('a').get(8);
    renamed();
    has_block();
    let mut future = black_box(Box::pin(serve(9)) as std::pin::Pin<Box<dyn Future<Output = u64>>>);
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}
