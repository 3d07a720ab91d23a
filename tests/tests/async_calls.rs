//! The polls of an async call are linked, wherever they run.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::yield_now;
use xray_analysis::{Argument, Outcome};
use xray_rt::{Recorder, xray};
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .enable_time()
        .build()
        .unwrap()
        .block_on(future)
}

fn poll(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

#[xray(args(pauses))]
async fn pausing(pauses: u64) -> u64 {
    for _ in 0..pauses {
        yield_now().await;
    }
    leaf(pauses)
}

#[test]
fn each_of_many_tasks_is_one_call_with_its_own_polls_and_arguments() {
    let trace = Sandbox::streamed(|| {
        block_on(async {
            let tasks = Vec::from_iter((0..500).map(|number| tokio::spawn(pausing(number % 10))));
            for task in tasks {
                task.await.unwrap();
            }
        });
    });
    let calls = trace.async_calls("pausing");
    assert_eq!((calls.len(), trace.calls("pausing").len()), (500, 2_750));
    for call in calls {
        assert!(call.is_complete() && !call.lacks_polls);
        assert_eq!(call.arguments, [Argument::Unsigned(call.polls - 1)]);
    }
    assert!(trace.calls("leaf").iter().all(|call| call.depth == 1));
}

#[test]
fn a_call_that_changes_thread_has_its_elapsed_and_its_busy_time() {
    #[xray]
    async fn work() {
        sleep_ms(10);
        yield_now().await;
        sleep_ms(10);
    }
    let trace = Sandbox::streamed(|| {
        let mut call = pin!(work());
        on_thread("first", || assert!(!poll(call.as_mut())));
        sleep_ms(200);
        on_thread("second", || assert!(poll(call.as_mut())));
    });
    let [call] = &trace.async_calls("work")[..] else { panic!("not one call") };
    let waited = trace.time(call.elapsed() - call.busy);
    assert!(
        trace.time(call.busy) > Duration::from_millis(19) && waited > Duration::from_millis(199)
    );
    assert_eq!((call.polls, call.outcome), (2, Outcome::Finished));
}

#[test]
fn a_call_ends_when_select_drops_it_or_it_panics() {
    #[xray]
    async fn forever() {
        std::future::pending().await
    }
    #[xray]
    async fn failing() {
        yield_now().await;
        std::panic::resume_unwind(Box::new(()))
    }
    let trace = Sandbox::streamed(|| {
        block_on(async {
            tokio::select! {
                biased;
                () = forever() => unreachable!(),
                () = tokio::time::sleep(Duration::from_millis(30)) => {}
            }
            assert!(tokio::spawn(failing()).await.is_err());
            drop(forever());
        });
    });
    let [cancelled] = &trace.async_calls("forever")[..] else { panic!("not one call") };
    assert_eq!(cancelled.outcome, Outcome::Cancelled);
    assert!(trace.time(cancelled.elapsed()) > Duration::from_millis(25));
    assert!(trace.async_calls("failing")[0].is_complete());
}

#[test]
fn a_call_first_polled_before_recording_is_not_complete() {
    let sandbox = Sandbox::run(|| {
        let mut call = pin!(pausing(2));
        assert!(!poll(call.as_mut()));
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        assert!(!poll(call.as_mut()) && poll(call.as_mut()));
    });
    let [call] = &sandbox.trace("run.xray").async_calls("pausing")[..] else {
        panic!("not one call")
    };
    assert_eq!((call.is_complete(), call.polls), (false, 2));
}

#[test]
fn a_call_whose_first_poll_was_overwritten_keeps_its_elapsed_time() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().memory(1 << 20).start().unwrap();
        let mut call = pin!(pausing(1));
        assert!(!poll(call.as_mut()));
        sleep_ms(50);
        leaves(200_000);
        assert!(poll(call));
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let [call] = &trace.async_calls("pausing")[..] else { panic!("not one call") };
    assert!(call.lacks_polls && trace.time(call.elapsed()) > Duration::from_millis(49));
}

#[test]
fn a_call_whose_last_poll_was_overwritten_is_not_shown_as_still_pending() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().memory(1 << 20).start().unwrap();
        let mut call = pin!(pausing(1));
        on_thread("quiet", || assert!(!poll(call.as_mut())));
        assert!(poll(call));
        leaves(200_000);
        recorder.snapshot("run.xray").unwrap();
    });
    let [call] = &sandbox.trace("run.xray").async_calls("pausing")[..] else {
        panic!("not one call")
    };
    assert_eq!((call.cut(), call.elapsed()), (Some(xray_fmt::Cut::Lost), call.busy));
}

#[async_trait]
trait Service {
    async fn first(&self, id: u8) -> u8;
    #[xray]
    async fn provided(&self) -> Box<dyn Send> {
        yield_now().await;
        Box::new(())
    }
}

struct Before;
struct After;
struct Method;

#[xray]
#[async_trait]
impl Service for Before {
    async fn first(&self, id: u8) -> u8 {
        yield_now().await;
        id
    }
}

#[async_trait]
#[xray]
impl Service for After {
    async fn first(&self, id: u8) -> u8 {
        yield_now().await;
        id
    }
}

#[async_trait]
impl Service for Method {
    #[xray(args(id))]
    async fn first(&self, id: u8) -> u8 {
        yield_now().await;
        id
    }
}

#[test]
fn async_trait_methods_are_traced_by_poll_in_either_order() {
    let trace = Sandbox::streamed(|| {
        let services: [&(dyn Service + Sync); 3] = [&Before, &After, &Method];
        block_on(async {
            for service in services {
                assert_eq!(service.first(7).await, 7);
                service.provided().await;
            }
        });
    });
    let (first, provided) = (trace.async_calls("first"), trace.async_calls("provided"));
    assert_eq!(Vec::from_iter(first.iter().chain(&provided).map(|call| call.polls)), [2; 6]);
    assert_eq!(first[2].arguments, [Argument::Unsigned(7)]);
}

#[test]
fn a_function_that_is_one_async_block_is_traced_by_poll() {
    #[xray]
    #[expect(clippy::manual_async_fn)]
    fn desugared(pauses: u64) -> impl Future<Output = u64> + Send {
        async move { pausing(pauses).await + 1 }
    }
    let trace = Sandbox::streamed(|| assert_eq!(block_on(desugared(2)), 4));
    assert_eq!(trace.async_calls("desugared")[0].polls, 3);
}

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// As tower's `Service` is.
trait Handler {
    type Future: Future<Output = u64>;
    fn call(&self, pauses: u64) -> Self::Future;
}

#[xray]
impl Handler for Before {
    type Future = BoxFuture<u64>;
    fn call(&self, pauses: u64) -> Self::Future {
        let inner = pausing(leaf(pauses) - 1);
        Box::pin(async move { inner.await + 1 })
    }
}

#[test]
fn a_function_that_returns_a_future_is_one_call_from_its_making_to_its_result() {
    #[xray(args(pauses))]
    fn delegating(pauses: u64) -> impl Future<Output = u64> {
        pausing(pauses)
    }
    #[xray]
    #[expect(clippy::manual_async_fn)]
    fn borrowing(pauses: &u64) -> impl Future<Output = u64> {
        async { pausing(*pauses).await }
    }
    #[xray]
    fn early(pauses: u64) -> Pin<Box<dyn Future<Output = u64>>> {
        if pauses > 0 {
            return Before.call(pauses);
        }
        Box::pin(async { 0 })
    }
    type Reply = BoxFuture<u64>;
    #[xray]
    fn by_its_tail(pauses: u64) -> Reply {
        match pauses {
            0 => unreachable!(),
            _ => Box::pin(async move { pausing(pauses).await }),
        }
    }
    let trace = Sandbox::streamed(|| {
        block_on(async {
            let results =
                [delegating(2).await, borrowing(&2).await, early(2).await, by_its_tail(2).await];
            assert_eq!(results, [3, 3, 4, 3]);
        });
    });
    for name in ["delegating", "borrowing", "early", "call", "by_its_tail"] {
        let [call] = &trace.async_calls(name)[..] else { panic!("{name} is not one call") };
        assert_eq!((call.is_complete(), call.lacks_polls, call.polls), (true, false, 4), "{name}");
    }
    assert_eq!(trace.async_calls("delegating")[0].arguments, [Argument::Unsigned(2)]);
    assert!(trace.calls("leaf").iter().all(|call| call.depth >= 2));
}

#[test]
fn a_returned_future_that_is_never_polled_is_cancelled() {
    let trace = Sandbox::streamed(|| drop(Before.call(1)));
    assert_eq!(trace.async_calls("call")[0].outcome, Outcome::Cancelled);
}

#[test]
fn a_boxed_future_is_not_boxed_again_while_tracing_is_off() {
    #[xray]
    fn passed_on(future: BoxFuture<u8>) -> BoxFuture<u8> {
        future
    }
    let future: BoxFuture<u8> = Box::pin(std::future::ready(1));
    let address = &raw const *future;
    assert!(std::ptr::addr_eq(address, &raw const *passed_on(future)));
}

#[test]
fn an_async_block_that_a_macro_passes_in_is_traced_by_poll() {
    macro_rules! define {
        ($body:expr) => {
            #[xray]
            fn passed_in() -> impl Future<Output = u64> {
                $body
            }
        };
    }
    define!(async move { pausing(2).await });
    let trace = Sandbox::streamed(|| assert_eq!(block_on(passed_in()), 3));
    assert_eq!(trace.async_calls("passed_in")[0].polls, 3);
}

#[test]
fn tokio_main_works_in_either_order() {
    #[xray]
    #[tokio::main]
    async fn before() -> u64 {
        pausing(1).await
    }
    #[tokio::main]
    #[xray]
    async fn after() -> u64 {
        pausing(1).await
    }
    let trace = Sandbox::streamed(|| assert_eq!((before(), after()), (2, 2)));
    assert_eq!((trace.complete("before"), trace.complete("after")), (1, 1));
    assert!(trace.calls("pausing").iter().all(|call| call.depth == 1));
}

#[xray]
#[tokio::test]
async fn tokio_test_works_after_the_attribute() {
    assert_eq!(pausing(1).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
#[xray]
async fn tokio_test_works_before_the_attribute() {
    assert_eq!(pausing(1).await, 2);
}
