//! `slowest` names the cause that a program has planted in its `request`, and never the bystander.

use std::hint::black_box;
use std::io::{Read, Write};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, RwLock, mpsc};
use std::task::{Context, Wake};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use xray_analysis::{Folders, Log, Rank, SlowCall, ViewFilter};
use xray_rt::xray;
use xray_tests::{Sandbox, succeed};

/// How long each cause lasts.
const PLANTED: Duration = Duration::from_millis(200);
/// A program that takes this much longer was disturbed by the machine.
const SLACK: Duration = Duration::from_millis(5);
const ATTEMPTS: usize = 20;

/// Checks the largest cause of the slowest call of `function` in `program`, as `kind function by`.
/// A wrong answer is excused, and the program run again, only if the machine disturbed it.
fn check(function: &str, expected: &[&str], program: impl FnOnce()) {
    let first = Sandbox::new(|| {
        thread::spawn(|| {
            loop {
                bystander()
            }
        });
        let start = Instant::now();
        program();
        if start.elapsed() > PLANTED + SLACK || time_in_run_queue() > PLANTED / 4 {
            std::fs::write("disturbed", "").unwrap();
        }
    });
    for run in [recorded, watched] {
        for attempt in 1.. {
            let sandbox = first.anew();
            let found = run(&sandbox, function);
            if expected.contains(&found.as_str()) {
                break;
            }
            let may_retry = sandbox.path("disturbed").exists() && attempt < ATTEMPTS;
            assert!(may_retry, "found `{found}`, expected one of {expected:?}");
        }
    }
}

fn time_in_run_queue() -> Duration {
    let counts = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(counts.split(' ').nth(1).unwrap().parse().unwrap())
}

fn recorded(sandbox: &Sandbox, function: &str) -> String {
    succeed(&mut sandbox.record(&["-o", "run.xray"]));
    let log = Log::open(sandbox.path("run.xray")).unwrap();
    let filter = ViewFilter { functions: vec![function.to_owned()], ..ViewFilter::default() };
    largest_cause(&log, &log.filter(&filter).unwrap().slowest(1, Rank::Duration).unwrap()[0])
}

/// The same from the little that `xray watch` keeps.
fn watched(sandbox: &Sandbox, function: &str) -> String {
    succeed(&mut sandbox.watch(&["--worst", function, "--interval", "1day"]));
    let (folders, filter) =
        (Folders::open(&[sandbox.path("watched")]).unwrap(), ViewFilter::default());
    let kept = folders.kept_calls(&folders.period(&filter).unwrap(), &filter, None).unwrap();
    largest_cause(kept.log(), &kept.slowest(1, Rank::Duration).unwrap()[0])
}

fn largest_cause(log: &Log, call: &SlowCall<'_>) -> String {
    assert_eq!(call.causes.iter().map(|cause| cause.time).sum::<u64>(), call.duration());
    let cause = &call.causes[0];
    let [function, by] = [cause.function, cause.by()]
        .map(|it| it.map_or("-", |it| log.function(it).name.rsplit("::").next().unwrap()));
    format!("{} {function} {by}", cause.kind.name())
}

#[xray]
fn bystander() {
    sleep(PLANTED * 7 / 10)
}

#[xray]
fn culprit() {
    sleep(PLANTED)
}

#[xray]
fn request<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[xray]
fn fellow_waiter(work: impl FnOnce()) {
    work()
}

#[xray]
async fn handle(work: impl Future<Output = ()>) {
    work.await
}

#[xray]
async fn query() {
    tokio::time::sleep(Duration::from_millis(1)).await
}

#[xray]
async fn upstream() {
    tokio::time::sleep(PLANTED).await
}

fn repeat_for(time: Duration, mut work: impl FnMut()) {
    let start = Instant::now();
    while start.elapsed() < time {
        work();
    }
}

/// Runs `wait` while another thread has the guard that `lock` gives, and is in `hold`.
fn while_held<G>(lock: impl FnOnce() -> G + Send, hold: fn(), wait: impl FnOnce()) {
    let (held, is_held) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let _guard = lock();
            held.send(()).unwrap();
            hold();
        });
        is_held.recv().unwrap();
        wait();
    });
}

/// Makes a request for a lock behind five fellow waiters.
fn queue_up(lock: impl Fn() + Sync) {
    thread::scope(|scope| {
        (0..5).for_each(|_| _ = scope.spawn(|| fellow_waiter(&lock)));
        sleep(PLANTED / 10);
        request(&lock);
    });
}

const BLOCKED_BY_CULPRIT: &[&str] = &["blocked request culprit"];

#[test]
fn the_holder_of_a_mutex_is_blamed_and_not_the_other_waiters() {
    check("request", BLOCKED_BY_CULPRIT, || {
        let lock = Mutex::new(());
        while_held(|| lock.lock(), culprit, || queue_up(|| drop(lock.lock())));
    });
}

#[test]
fn the_writer_is_blamed_for_its_readers() {
    check("request", BLOCKED_BY_CULPRIT, || {
        let lock = RwLock::new(());
        while_held(|| lock.write(), culprit, || queue_up(|| drop(lock.read())));
    });
}

#[test]
fn nobody_is_blamed_for_an_untraced_holder() {
    check("request", &["blocked request -"], || {
        let lock = Mutex::new(());
        while_held(|| lock.lock(), || sleep(PLANTED), || queue_up(|| drop(lock.lock())));
    });
}

#[test]
fn the_thread_that_signals_a_condition_variable_is_blamed() {
    check("request", BLOCKED_BY_CULPRIT, || {
        let (is_done, changed) = (Mutex::new(false), Condvar::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                culprit();
                *is_done.lock().unwrap() = true;
                changed.notify_all();
            });
            queue_up(|| drop(changed.wait_while(is_done.lock().unwrap(), |it| !*it)));
        });
    });
}

#[test]
fn the_writer_of_a_pipe_is_blamed() {
    check("request", BLOCKED_BY_CULPRIT, || {
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        thread::spawn(move || {
            culprit();
            writer.write_all(b".")
        });
        request(|| reader.read_exact(&mut [0])).unwrap();
    });
}

#[test]
fn a_chain_of_joins_leads_to_its_end() {
    check("request", BLOCKED_BY_CULPRIT, || {
        let middle = thread::spawn(|| fellow_waiter(|| thread::spawn(culprit).join().unwrap()));
        request(|| middle.join()).unwrap();
    });
}

#[test]
fn page_faults_are_counted() {
    let trace = Sandbox::streamed(|| {
        // SAFETY: this only sets a flag of the process.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) };
        request(|| black_box(vec![1u8; 8 << 20]));
    });
    // On a busy machine the largest cause is the wait for a CPU.
    let causes = trace.log.view().slowest(1, Rank::Duration).unwrap().remove(0).causes;
    let cpu = causes.iter().find(|cause| cause.kind.name() == "cpu").unwrap();
    assert!((2_000..2_200).contains(&cpu.page_faults), "{}", cpu.page_faults);
}

#[test]
fn syncing_a_file_is_blocked_time() {
    check("request", &["blocked request -"], || {
        // The system's temporary directory may be in memory.
        let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let append = || file.write_all(&[7; 4096]).and_then(|()| file.sync_all()).unwrap();
        request(|| repeat_for(PLANTED, append));
    });
}

#[test]
fn a_call_that_shares_its_cpu_is_preempted() {
    check("request", &["preempted request -"], || {
        // SAFETY: an empty set is all zeros, and the call reads only the set. New threads inherit it.
        unsafe {
            let mut cpus = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&cpus), &cpus), 0);
        }
        (0..4).for_each(|_| _ = thread::spawn(|| repeat_for(PLANTED, || ())));
        request(|| repeat_for(PLANTED, || ()));
    });
}

/// Runs the traced task `handle` with `work` on tokio's only worker, after `before` has run there.
fn serve(before: fn(), work: impl Future<Output = ()> + Send + 'static) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    runtime.spawn(async move { before() });
    runtime.block_on(runtime.spawn(handle(work))).unwrap();
}

#[test]
fn a_call_that_blocks_the_worker_is_blamed_for_a_late_timer() {
    check("handle", &["waiting query culprit", "ready query culprit"], || {
        serve(|| (), async {
            tokio::spawn(async { culprit() });
            query().await
        })
    });
}

#[test]
fn nothing_traced_is_blamed_when_untraced_code_blocks_the_worker() {
    check("handle", &["waiting query -", "ready query -"], || {
        serve(|| (), async {
            tokio::spawn(async { sleep(PLANTED) });
            query().await
        })
    });
}

#[test]
fn a_task_that_queues_is_slow_from_its_spawn() {
    check("handle", &["ready handle culprit"], || serve(culprit, async {}));
}

#[test]
fn a_wait_for_a_spawned_task_leads_into_it() {
    check("handle", &["waiting handle upstream"], || {
        serve(|| (), async { tokio::spawn(upstream()).await.unwrap() })
    });
}

#[test]
fn a_wait_for_spawn_blocking_leads_into_it() {
    check("handle", &["waiting handle culprit"], || {
        serve(|| (), async { tokio::task::spawn_blocking(culprit).await.unwrap() })
    });
}

#[test]
fn an_earlier_job_in_a_queue_is_blamed() {
    check("handle", &["waiting handle culprit"], || {
        let (done, is_done) = oneshot::channel();
        thread::spawn(|| {
            culprit();
            request(|| done.send(()))
        });
        serve(|| (), async { is_done.await.unwrap() });
    });
}

#[test]
fn a_plain_timer_is_nobodys_fault() {
    check("handle", &["waiting upstream -"], || serve(|| (), upstream()));
}

/// A task of the smallest executor that there is: a wake sends it to the queue.
struct Task {
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    queue: mpsc::Sender<Arc<Task>>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        _ = self.queue.clone().send(self);
    }
}

/// Polls `futures` on this thread, in their order at first, until all have finished.
fn run_all(futures: Vec<Pin<Box<dyn Future<Output = ()> + Send>>>) {
    let (mut left, (queue, ready)) = (futures.len(), mpsc::channel());
    for future in futures {
        Arc::new(Task { future: Mutex::new(Some(future)), queue: queue.clone() }).wake();
    }
    while left > 0 {
        let task: Arc<Task> = ready.recv().unwrap();
        let (waker, mut future) = (task.clone().into(), task.future.lock().unwrap());
        let finished =
            future.take_if(|it| it.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        left -= usize::from(finished.is_some());
    }
}

#[xray]
async fn acquire(lock: &tokio::sync::Mutex<()>) {
    drop(lock.lock().await)
}

/// Holds `lock` while an untraced thread takes its time.
#[xray]
async fn refresh(lock: &tokio::sync::Mutex<()>) {
    let (_guard, (done, is_done)) = (lock.lock().await, oneshot::channel());
    thread::spawn(|| {
        sleep(PLANTED);
        done.send(())
    });
    is_done.await.unwrap()
}

#[test]
fn the_holder_of_an_async_lock_is_blamed_under_another_executor() {
    static LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    check("handle", &["waiting acquire refresh"], || {
        let fellow = || Box::pin(acquire(&LOCK));
        run_all(vec![
            Box::pin(refresh(&LOCK)),
            fellow(),
            fellow(),
            Box::pin(handle(acquire(&LOCK))),
        ]);
    });
}

#[test]
fn a_call_that_blocks_another_executor_is_blamed() {
    check("handle", &["ready handle culprit"], || {
        run_all(vec![Box::pin(async { culprit() }), Box::pin(handle(async {}))]);
    });
}
