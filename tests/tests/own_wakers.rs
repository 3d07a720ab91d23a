//! Under an executor that accepts no waker but its own, a traced future gets that one.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use xray_rt::{Recorder, xray};
use xray_tests::Sandbox;

xray_tests::llvm_judges_every_log!();

/// The hook that Embassy's executor needs a program to define.
#[unsafe(no_mangle)]
fn __pender(_: *mut ()) {}

#[xray]
async fn is_given(waker: &Waker) -> bool {
    poll_fn(|context| Poll::Ready(std::ptr::eq(context.waker(), waker))).await
}

#[test]
fn a_program_with_embassys_executor_keeps_its_wakers_while_it_is_recorded() {
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        let waker = Waker::noop();
        let context = &mut Context::from_waker(waker);
        assert_eq!(pin!(is_given(waker)).poll(context), Poll::Ready(true));
    });
    assert!(sandbox.trace("run.xray").records().next().is_some());
}
