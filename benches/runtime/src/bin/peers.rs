//! The cases of `tracing` and `fastrace`. Each checks that all its calls were recorded.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use runtime_bench::{
    BATCH, BATCHES, added_nanos, nanos_per_call, nanos_with_pauses, plain, repeat, run_case, work,
};
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// fastrace keeps about 10,000 spans under one root.
const CALLS_PER_ROOT: u64 = 1_000;

static RECORDED: AtomicU64 = AtomicU64::new(0);

thread_local!(static TIMES: RefCell<Vec<(Id, Instant)>> = const { RefCell::new(Vec::new()) });

#[tracing::instrument(skip_all)]
#[inline(never)]
fn with_tracing(n: u64) -> u64 {
    work(n)
}

#[fastrace::trace]
#[inline(never)]
fn with_fastrace(n: u64) -> u64 {
    work(n)
}

/// The least that a layer must do to time calls.
struct Timer;

impl<S: tracing::Subscriber> Layer<S> for Timer {
    fn on_enter(&self, span: &Id, _: Context<'_, S>) {
        TIMES.with_borrow_mut(|times| times.push((span.clone(), Instant::now())));
    }

    fn on_exit(&self, span: &Id, context: Context<'_, S>) {
        self.on_enter(span, context);
    }
}

struct Counter;

impl Reporter for Counter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        RECORDED.fetch_add(spans.iter().filter(|span| span.name != "root").count() as u64, Relaxed);
    }
}

fn recording(threads: usize, batch: impl Fn() + Sync) -> f64 {
    // fastrace drops spans if its collector falls behind. The collector's time is not counted.
    let nanos = nanos_with_pauses(threads, batch, fastrace::flush)
        - nanos_per_call(threads, || repeat(BATCH, plain));
    fastrace::flush();
    assert_eq!(RECORDED.load(Relaxed), threads as u64 * BATCHES * BATCH);
    nanos
}

fn main() {
    run_case(|case, threads| match case {
        "tracing-off" => added_nanos(threads, || repeat(BATCH, with_tracing)),
        "fastrace-off" => added_nanos(threads, || repeat(BATCH, with_fastrace)),
        "tracing" => {
            let subscriber = tracing_subscriber::registry().with(Timer);
            tracing::subscriber::set_global_default(subscriber).unwrap();
            recording(threads, || {
                repeat(BATCH, with_tracing);
                RECORDED
                    .fetch_add(TIMES.with_borrow_mut(|it| it.drain(..).len()) as u64 / 2, Relaxed);
            })
        }
        "fastrace" => {
            fastrace::set_reporter(Counter, Config::default());
            recording(threads, || {
                for _ in 0..BATCH / CALLS_PER_ROOT {
                    let root = fastrace::Span::root("root", SpanContext::random());
                    let _parent = root.set_local_parent();
                    repeat(CALLS_PER_ROOT, with_fastrace);
                }
            })
        }
        _ => panic!("no case {case}"),
    });
}
