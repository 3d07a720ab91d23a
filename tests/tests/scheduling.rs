//! A log says when its threads were off the CPU and why, and who made and woke its futures.

use std::future::poll_fn;
use std::io::Read;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use xray_fmt::{Note, Readiness, Record, Usage};
use xray_rt::{Recorder, xray};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, stderr, wait_until_asleep, without_system_calls};

xray_tests::llvm_judges_every_log!();

fn usages(trace: &Trace) -> impl Iterator<Item = Usage> {
    trace.notes().filter_map(|note| match note {
        Note::Usage(usage) => Some(usage),
        _ => None,
    })
}

fn sightings(trace: &Trace) -> Vec<(&str, &str)> {
    let sightings = trace.notes().filter_map(|note| match note {
        Note::Seen { call, detail, .. } => Some((call, detail)),
        _ => None,
    });
    sightings.collect()
}

fn readinesses(trace: &Trace) -> Vec<Readiness> {
    let readinesses = trace.records().filter_map(|record| match record {
        Record::CallArgument { value, tag } => Readiness::from_fields(value, tag),
        _ => None,
    });
    readinesses.collect()
}

fn thread_id() -> u32 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::gettid() as u32 }
}

#[test]
fn each_sleep_and_the_programs_own_page_faults_are_counted() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        // These fill 400 pages of the buffers.
        leaves(100_000);
        (0..20).for_each(|_| outer(|| sleep_ms(1)));
        inner(|| {
            let (access, flags) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
            // SAFETY: the mapping is new, and has 256 pages.
            unsafe {
                let pages = libc::mmap(std::ptr::null_mut(), 1 << 20, access, flags, -1, 0);
                pages.cast::<u8>().write_bytes(1, 1 << 20);
            }
            sleep_ms(1);
        });
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let (sleeps, faults) =
        usages(&trace).fold((0, 0), |sum, it| (sum.0 + it.sleeps, sum.1 + it.page_faults));
    assert!(sleeps >= 21 && (256..320).contains(&faults), "{sleeps} sleeps, {faults} faults");
    assert!(trace.notes().any(|note| note == Note::Sampled(250_000)));
}

#[test]
fn where_the_system_refuses_to_measure_the_log_says_so_and_claims_nothing() {
    let sandbox = Sandbox::new(|| outer(|| sleep_ms(5)));
    sandbox.succeed(without_system_calls(&mut sandbox.record(&[]), &[libc::SYS_getrusage]));
    let trace = sandbox.trace("run.xray");
    assert!(usages(&trace).count() == 0 && trace.log.remarks().any(|it| it.contains("getrusage")));
}

#[test]
fn a_watcher_names_the_system_call_and_the_file_of_a_long_block() {
    let sandbox = Sandbox::new(|| {
        let own =
            std::env::var_os("XRAY_RECORD").is_none().then(|| Recorder::stream("run.xray").start());
        // SAFETY: the path is a C string.
        assert_eq!(unsafe { libc::mkfifo(c"queue".as_ptr(), 0o600) }, 0);
        let mut queue = std::fs::File::options().read(true).write(true).open("queue").unwrap();
        std::thread::spawn(|| {
            // A watcher comes every 5 ms, and may have to wait for a CPU.
            sleep_ms(1_000);
            std::fs::write("queue", "x").unwrap();
        });
        outer(|| queue.read_exact(&mut [0]).unwrap());
        std::fs::remove_file("queue").unwrap();
        drop(own);
    });
    let queue = sandbox.path("").canonicalize().unwrap().join("queue");
    for mut command in
        [sandbox.command(&[]), sandbox.record(&[]), sandbox.record(&["--last", "1MB"])]
    {
        let output = sandbox.succeed(&mut command);
        let trace = sandbox.trace("run.xray");
        assert_eq!(sightings(&trace), [("read", queue.to_str().unwrap())], "{}", stderr(&output));
    }
}

#[test]
fn a_snapshot_says_what_a_stuck_thread_is_in() {
    static LOCK: Mutex<()> = Mutex::new(());
    let sandbox = Sandbox::run(|| {
        let (recorder, _held) = (Recorder::flight().start().unwrap(), LOCK.lock());
        let stuck = std::thread::Builder::new().name("stuck".into());
        stuck.spawn(|| outer(|| drop(LOCK.lock()))).unwrap();
        wait_until_asleep(std::process::id(), "stuck");
        recorder.snapshot("run.xray").unwrap();
    });
    assert!(
        matches!(sightings(&sandbox.trace("run.xray"))[..], [("futex", at)] if at.starts_with("0x"))
    );
}

#[test]
#[ignore = "needs root, and the cpu controller of cgroups"]
fn throttling_by_the_cgroups_quota_is_noted() {
    struct Group(std::path::PathBuf);
    impl Drop for Group {
        fn drop(&mut self) {
            let _ = std::fs::remove_dir(&self.0);
        }
    }
    let sandbox = Sandbox::new(|| {
        let group = std::path::PathBuf::from(std::env::var_os("GROUP").unwrap());
        std::fs::write(group.join("cgroup.procs"), "0").unwrap();
        let start = std::time::Instant::now();
        while start.elapsed() < Duration::from_secs(2) {
            outer(|| (0..10_000).map(std::hint::black_box).count());
        }
    });
    let version_1 = std::fs::exists("/sys/fs/cgroup/cpu").unwrap();
    let (root, file) = if version_1 { ("cpu/", "cpu.cfs_quota_us") } else { ("", "cpu.max") };
    let group = Group(format!("/sys/fs/cgroup/{root}xray-test-{}", std::process::id()).into());
    std::fs::create_dir(&group.0).unwrap();
    std::fs::write(group.0.join(file), "2000").unwrap();
    sandbox.succeed(sandbox.record(&[]).env("GROUP", &group.0));
    let trace = sandbox.trace("run.xray");
    assert!(trace.notes().any(|note| matches!(note, Note::Throttled { nanos: 1_000_000.., .. })));
}

/// Counts its wakes by value and by reference.
#[derive(Default)]
struct Task([AtomicUsize; 2]);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0[0].fetch_add(1, SeqCst);
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0[1].fetch_add(1, SeqCst);
    }
}

#[xray(args(id))]
async fn handle(id: u64, on_poll: impl FnMut(&Waker) -> Poll<()>) {
    std::hint::black_box(id);
    query(on_poll).await;
}

#[xray]
async fn query(mut on_poll: impl FnMut(&Waker) -> Poll<()>) {
    poll_fn(|context| on_poll(context.waker())).await;
}

#[test]
fn a_poll_says_who_made_or_woke_its_future_and_the_wakes_reach_the_executor_unchanged() {
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        let (task, kept) = (Arc::new(Task::default()), Mutex::new(None::<Waker>));
        let (waker, mut polls) = (Waker::from(task.clone()), 0..4);
        let on_poll = |waker: &Waker| {
            match polls.next() {
                Some(0) => *kept.lock().unwrap() = Some(waker.clone()),
                Some(1) => assert!(kept.lock().unwrap().as_ref().unwrap().will_wake(waker)),
                Some(2) => waker.wake_by_ref(),
                _ => return Poll::Ready(()),
            }
            Poll::Pending
        };
        let on_other_thread = || (handle(7, on_poll), thread_id());
        let (call, maker) =
            std::thread::scope(|scope| scope.spawn(on_other_thread).join().unwrap());
        let (mut call, context) = (pin!(call), &mut Context::from_waker(&waker));
        (0..2).for_each(|_| assert!(call.as_mut().poll(context).is_pending()));

        let kept = kept.lock().unwrap().take().unwrap();
        let waking = std::thread::spawn(|| (kept.wake(), thread_id()).1).join().unwrap();
        // The future holds no waker, so it cannot keep its own task alive.
        assert_eq!(Arc::strong_count(&task), 2);
        assert!(call.as_mut().poll(context).is_pending() && call.poll(context).is_ready());
        assert_eq!(task.0.each_ref().map(|count| count.load(SeqCst)), [1, 1]);
        std::fs::write(
            "threads",
            format!("{:?}", [(true, maker), (false, waking), (false, thread_id())]),
        )
        .unwrap();
    });
    let readinesses = readinesses(&sandbox.trace("run.xray"));
    let threads = Vec::from_iter(readinesses.iter().map(|it| (it.is_new, it.thread)));
    assert_eq!(format!("{threads:?}"), std::fs::read_to_string(sandbox.path("threads")).unwrap());
    assert!(readinesses.is_sorted_by_key(|it| it.ticks));
}

#[test]
fn with_tracing_off_a_future_gets_the_executors_own_waker() {
    let waker = Waker::from(Arc::new(Task::default()));
    let if_same =
        |it: &Waker| if std::ptr::eq(it, &waker) { Poll::Ready(()) } else { Poll::Pending };
    assert!(pin!(handle(1, if_same)).poll(&mut Context::from_waker(&waker)).is_ready());
}
