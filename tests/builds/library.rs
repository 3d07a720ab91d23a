// A traced library, with each kind of sled.
#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings)]

use core::future::Future;
use core::task::{Context, Waker};
use xray_rt::{xray, xray_block, xray_custom_event, xray_typed_event};

#[xray]
pub fn plain(n: u32) -> u32 {
    xray_custom_event!("plain {}", n);
    xray_block!("sum", { inlined(n) + inlined(1) })
}

#[xray]
pub fn generic<T: Into<u32>>(n: T) -> u32 {
    inlined(n.into())
}

#[xray(args(n))]
#[inline(always)]
pub fn inlined(n: u32) -> u32 {
    n + 1
}

#[xray]
pub async fn later() {
    xray_typed_event!("step", b"later");
}

pub mod counter {
    pub struct Counter(pub u32);

    #[xray_rt::xray]
    impl Counter {
        pub fn add(&mut self, n: u32) {
            self.0 += n;
        }

        pub fn never_called(&self) {}
    }
}

// Inlined, so that its sleds are in the crate that calls it.
#[inline(always)]
pub fn run() -> u32 {
    let _ = core::pin::pin!(later()).poll(&mut Context::from_waker(Waker::noop()));
    let mut counter = counter::Counter(generic(1_u8) + generic('a'));
    counter.add(plain(2));
    counter.0
}
