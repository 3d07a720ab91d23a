//! The cases of xray. Each checks that all its calls were recorded.

use std::arch::x86_64::_rdtsc;
use std::cell::RefCell;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use runtime_bench::{BATCH, BATCHES, added_nanos, nanos_per_call, plain, repeat, run_case, work};
use tracing_subscriber::layer::SubscriberExt;
use xray_rt::{
    Recorder, TracingLayer, Triggers, xray, xray_block, xray_custom_event, xray_typed_event,
};

/// Enough for a log of more than 1 GiB.
const STREAMED_CALLS: u64 = 68_000_000;

static HANDLED: AtomicU64 = AtomicU64::new(0);

#[inline(never)]
fn two_rdtsc(n: u64) -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { work(n) ^ _rdtsc() ^ _rdtsc() }
}

#[xray]
#[inline(never)]
fn traced(n: u64) -> u64 {
    work(n)
}

#[inline(never)]
fn with_block(n: u64) -> u64 {
    xray_block!("block", { work(n) })
}

#[xray(args(n))]
#[inline(never)]
fn with_argument(n: u64) -> u64 {
    work(n)
}

#[xray]
async fn traced_async(n: u64) -> u64 {
    work(n)
}

#[inline(never)]
fn polled(n: u64) -> u64 {
    match pin!(traced_async(n)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(n) => n,
        Poll::Pending => unreachable!(),
    }
}

#[xray]
async fn waiting_once(n: u64) -> u64 {
    let mut answers = [Poll::Pending, Poll::Ready(work(n))].into_iter();
    std::future::poll_fn(|_| answers.next().unwrap()).await
}

#[inline(never)]
fn polled_twice(n: u64) -> u64 {
    let (mut call, context) = (pin!(waiting_once(n)), &mut Context::from_waker(Waker::noop()));
    match [(); 2].map(|()| call.as_mut().poll(context)) {
        [Poll::Pending, Poll::Ready(n)] => n,
        _ => unreachable!(),
    }
}

#[xray]
async fn waking_itself() {
    let wake = |context: &mut Context| {
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(wake).await
}

#[inline(never)]
fn polled_again(n: u64) -> u64 {
    thread_local! {
        /// It is leaked, since dropping it would be recorded too.
        static CALL: RefCell<Pin<&'static mut dyn Future<Output = ()>>> =
            RefCell::new(Pin::static_mut(Box::leak(Box::new(waking_itself()))));
    }
    let context = &mut Context::from_waker(Waker::noop());
    assert!(CALL.with_borrow_mut(|call| call.as_mut().poll(context)).is_pending());
    work(n)
}

#[inline(never)]
fn with_event(n: u64) -> u64 {
    xray_custom_event!(black_box(b"sixteen bytes..."));
    work(n)
}

#[inline(never)]
fn with_formatted_event(n: u64) -> u64 {
    xray_custom_event!("request {n}");
    work(n)
}

#[inline(never)]
fn with_long_event(n: u64) -> u64 {
    xray_custom_event!(black_box(&[7; 4096]));
    work(n)
}

#[inline(never)]
fn with_typed_event(n: u64) -> u64 {
    xray_typed_event!("type", black_box(b"sixteen bytes..."));
    work(n)
}

#[inline(never)]
fn with_tracing_event(n: u64) -> u64 {
    tracing::info!(n, "request");
    work(n)
}

fn in_flight(threads: usize, function: fn(u64) -> u64, records_per_call: u64) -> f64 {
    let recorder = Recorder::flight().start().unwrap();
    let nanos = added_nanos(threads, || repeat(BATCH, function));
    let summary = recorder.snapshot("flight.xray").unwrap();
    assert!(summary.bytes > 20 << 20, "the buffers are not full");
    assert_eq!(summary.records + summary.lost, threads as u64 * BATCHES * BATCH * records_per_call);
    std::fs::remove_file("flight.xray").unwrap();
    nanos
}

/// The mean over the whole run, with `finish`, and not the quickest batch.
fn sustained(finish: impl FnOnce()) -> f64 {
    let start = Instant::now();
    repeat(STREAMED_CALLS, traced);
    finish();
    let nanos = start.elapsed().as_nanos() as f64 / STREAMED_CALLS as f64;
    nanos - nanos_per_call(1, || repeat(BATCH, plain))
}

/// The quickest snapshot of 64 MiB to a new file, or the quickest plain write of its bytes.
fn snapshot_millis(plain_write: bool) -> f64 {
    let (recorder, mut log) = (Recorder::flight().memory(128 << 20).start().unwrap(), Vec::new());
    repeat(5_000_000, traced);
    assert!(recorder.snapshot_to(&mut log).unwrap().bytes > 63 << 20);
    let time = |_| {
        let start = Instant::now();
        if plain_write {
            std::fs::write("snapshot.xray", &log).unwrap();
        } else {
            recorder.snapshot("snapshot.xray").unwrap();
        }
        let took = start.elapsed();
        std::fs::remove_file("snapshot.xray").unwrap();
        took
    };
    (0..15).map(time).min().unwrap().as_secs_f64() * 1e3
}

fn xray() -> Command {
    Command::new(std::env::var_os("XRAY").unwrap())
}

fn check_stream() {
    let info = xray().args(["info", "stream.xray"]).output().unwrap().stdout;
    let info = String::from_utf8(info).unwrap().replace(',', "");
    assert!(info.contains(&format!(" {STREAMED_CALLS} complete")) && !info.contains("lost"));
    std::fs::remove_file("stream.xray").unwrap();
}

fn main() {
    run_case(|case, threads| match case {
        "rdtsc" => added_nanos(threads, || repeat(BATCH, two_rdtsc)),
        "off" => added_nanos(threads, || repeat(BATCH, traced)),
        "flight" => in_flight(threads, traced, 2),
        "argument" => in_flight(threads, with_argument, 2),
        "poll" => in_flight(threads, polled, 2),
        "waiting-poll" => in_flight(threads, polled_twice, 4) / 2.0,
        "woken-poll" => in_flight(threads, polled_again, 2),
        "event" => in_flight(threads, with_event, 1),
        "formatted-event" => in_flight(threads, with_formatted_event, 1),
        "block" => in_flight(threads, with_block, 2),
        "long-event" => in_flight(threads, with_long_event, 1),
        "typed-event" => in_flight(threads, with_typed_event, 1),
        "layer" => {
            let subscriber = tracing_subscriber::registry().with(TracingLayer);
            tracing::subscriber::set_global_default(subscriber).unwrap();
            in_flight(threads, with_tracing_event, 1)
        }
        "watched" => {
            let triggers = Triggers::new(".").slow_call("traced", Duration::from_secs(9));
            let _watcher = Recorder::flight().triggers(triggers).start().unwrap();
            in_flight(threads, traced, 2)
        }
        "event-handler" => {
            xray_rt::set_custom_event_handler(|_| ()).and_then(|()| xray_rt::patch()).unwrap();
            let nanos = added_nanos(threads, || repeat(BATCH, with_event));
            xray_rt::set_custom_event_handler(|_| _ = HANDLED.fetch_add(1, Relaxed)).unwrap();
            repeat(10, with_event);
            assert_eq!(HANDLED.load(Relaxed), 10);
            nanos
        }
        "threshold" => {
            let recorder = Recorder::flight().threshold(Duration::from_secs(1)).start().unwrap();
            let nanos = added_nanos(threads, || repeat(BATCH, traced));
            assert_eq!(recorder.snapshot("/dev/null").unwrap().short_calls, BATCHES * BATCH);
            nanos
        }
        "handler" => {
            xray_rt::set_handler(|_, _| ()).and_then(|()| xray_rt::patch()).unwrap();
            let nanos = added_nanos(threads, || repeat(BATCH, traced));
            xray_rt::set_handler(|_, _| _ = HANDLED.fetch_add(1, Relaxed)).unwrap();
            repeat(10, traced);
            assert_eq!(HANDLED.load(Relaxed), 20);
            nanos
        }
        "snapshot" | "write" => snapshot_millis(case == "write"),
        "stream" => {
            let recorder = Recorder::stream("stream.xray").start().unwrap();
            let nanos = sustained(|| _ = recorder.finish().unwrap());
            check_stream();
            nanos
        }
        "under-record" => sustained(|| ()),
        "record" => {
            let mut record = xray();
            record.args(["record", "-o", "stream.xray"]).arg(std::env::current_exe().unwrap());
            let output = record.arg("under-record").output().unwrap();
            check_stream();
            String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
        }
        _ => panic!("no case {case}"),
    });
}
