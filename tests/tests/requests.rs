//! Reports of a real service tell its CPU time from its waits, and follow its spawned tasks.

use std::time::Duration;

use xray_analysis::render::{Palette, replay};
use xray_analysis::{Account, ViewFilter};
use xray_rt::{Recorder, xray};
use xray_tests::Sandbox;
use xray_tests::workload::sleep_ms;

xray_tests::llvm_judges_every_log!();

const WORK: Duration = Duration::from_millis(20);

fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Uses [`WORK`] of CPU time, however busy the machine is.
#[xray]
fn compute() {
    let start = thread_cpu_time();
    while thread_cpu_time() - start < WORK {}
}

#[xray]
fn block() {
    sleep_ms(30);
}

#[xray(args(id))]
async fn handle(id: u64) {
    tokio::spawn(store(id)).await.unwrap();
}

#[xray]
async fn store(id: u64) {
    compute();
    tokio::time::sleep(Duration::from_millis(30)).await;
    tokio::spawn(flush(id * 100)).await.unwrap();
}

#[xray(args(page))]
async fn flush(page: u64) {
    assert_ne!(page, 0);
    block();
}

fn serve_two_requests() {
    let _recorder = Recorder::stream("run.xray").start().unwrap();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_time().build().unwrap().block_on(async {
        for request in [1, 2].map(|id| tokio::spawn(handle(id))) {
            request.await.unwrap();
        }
    });
}

#[test]
fn an_account_has_the_cpu_time_that_the_kernel_counted() {
    let trace = Sandbox::run(serve_two_requests).trace("run.xray");
    let account = Account::of(&trace.log.view()).unwrap();
    let none = Duration::ZERO;
    for (name, expected) in
        [("compute", 2 * WORK), ("store", 2 * WORK), ("block", none), ("handle", none)]
    {
        let mut rows = account.rows.iter();
        let row = rows.find(|row| trace.log.function(row.function).name.ends_with(name)).unwrap();
        let cpu = trace.time(row.cpu().unwrap().value);
        assert!(cpu.abs_diff(expected) < WORK / 4, "{name} has {cpu:?}");
    }
}

#[test]
fn a_replay_of_one_request_follows_it_through_two_spawns() {
    let trace = Sandbox::run(serve_two_requests).trace("run.xray");
    let filter = ViewFilter { arguments: vec!["id=2".to_owned()], ..ViewFilter::default() };
    let (request, mut text) = (trace.log.filter(&filter).unwrap(), Vec::new());
    replay::text(&mut text, &request, false, &Palette::default()).unwrap();
    let replay = String::from_utf8(text).unwrap();
    let counts = [
        "requests::store  [spawned by requests::handle",
        "requests::flush(page=200)  [spawned by requests::store]",
        "requests::flush",
        "requests::compute",
        "requests::block",
    ];
    assert_eq!(counts.map(|text| replay.matches(text).count()), [1; 5], "{replay}");
}
