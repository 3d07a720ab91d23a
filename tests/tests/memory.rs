//! The buffers take addresses and memory as they are used, and give both back.

use std::sync::Barrier;

use xray_fmt::Loss;
use xray_rt::Recorder;
use xray_tests::workload::*;
use xray_tests::{Sandbox, Workshop, source, succeed, without_system_calls, xray_command};

xray_tests::llvm_judges_every_log!();

const MIB: u64 = 1 << 20;

/// A size in `/proc/self/status`, in bytes.
fn status(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

fn set_limit(resource: libc::__rlimit_resource_t, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for reads.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
}

/// Runs `main` while another thread waits. That thread makes its calls when `main` calls its argument.
fn beside_an_idle_thread(calls: u64, main: impl FnOnce(&dyn Fn())) {
    let barrier = Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Its first allocation may reserve addresses for a heap of its own.
            std::hint::black_box(Box::new(0));
            (0..2).for_each(|_| _ = barrier.wait());
            leaves(calls);
            (0..2).for_each(|_| _ = barrier.wait());
        });
        barrier.wait();
        main(&|| (0..2).for_each(|_| _ = barrier.wait()));
        barrier.wait();
    });
}

#[test]
fn addresses_grow_with_the_records_and_come_back_though_a_thread_is_idle() {
    Sandbox::run(|| {
        beside_an_idle_thread(1_000_000, |record_on_that_thread| {
            let before = status("VmSize");
            let recorder = Recorder::flight().start().unwrap();
            leaves(10);
            assert!(status("VmSize") - before < 2 * MIB);
            record_on_that_thread();
            assert!((15 * MIB..35 * MIB).contains(&(status("VmSize") - before)));
            recorder.finish().unwrap();
            assert!(status("VmSize") - before < 2 * MIB);
        });
    });
}

#[test]
fn without_membarrier_the_memory_still_comes_back() {
    let sandbox = Sandbox::new(|| {
        beside_an_idle_thread(1_000_000, |record_on_that_thread| {
            let (before, recorder) = (status("RssAnon"), Recorder::flight().start().unwrap());
            record_on_that_thread();
            assert!(status("RssAnon") - before > 15 * MIB);
            recorder.finish().unwrap();
            assert!(status("RssAnon") - before < 2 * MIB);
        });
    });
    sandbox.succeed(without_system_calls(&mut sandbox.command(&[]), &[libc::SYS_membarrier]));
}

#[test]
fn the_buffers_do_not_count_as_locked_memory() {
    let sandbox = Sandbox::new(|| {
        // SAFETY: this takes no pointer.
        assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
        let recorder = Recorder::flight().start().unwrap();
        leaves(1_500_000);
        assert!(status("VmLck") < 2 * MIB, "{}", status("VmLck"));
        assert_eq!(recorder.snapshot_to(std::io::sink()).unwrap().records, 3_000_000);
    });
    sandbox.succeed(&mut sandbox.command(&[]));
    sandbox.succeed(&mut sandbox.record(&[]));
}

#[test]
fn a_program_that_is_short_of_addresses_runs_on_and_keeps_a_shorter_past() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        set_limit(libc::RLIMIT_AS, status("VmSize") + 3 * MIB);
        outer(|| leaves(1_000_000));
        set_limit(libc::RLIMIT_AS, libc::RLIM_INFINITY);
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let [(Loss::Overwritten, lost)] = trace.losses()[..] else { panic!("{:?}", trace.losses()) };
    assert!(trace.complete("leaf") > 100_000 && lost > 1_000_000 && trace.complete("outer") == 1);
}

#[test]
fn records_for_which_there_is_no_block_are_counted_and_the_rest_stay_balanced() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        let (all_begun, all_done) = (Barrier::new(8), Barrier::new(8));
        std::thread::scope(|scope| {
            // Eight threads take the first eight blocks, and no more can be mapped.
            for _ in 0..7 {
                scope.spawn(|| outer(|| (all_begun.wait(), all_done.wait())));
            }
            outer(|| {
                all_begun.wait();
                set_limit(libc::RLIMIT_AS, status("VmSize") + (64 << 10));
                inner(|| {
                    leaves(10_000);
                    set_limit(libc::RLIMIT_AS, libc::RLIM_INFINITY);
                    recurse(2, &mut || ());
                });
                all_done.wait();
            });
        });
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let [(Loss::NoBuffer, lost)] = trace.losses()[..] else { panic!("{:?}", trace.losses()) };
    assert_eq!(2 * trace.complete("leaf") + trace.cuts("leaf").len() + lost as usize, 20_000);
    assert_eq!(["outer", "inner", "recurse"].map(|name| trace.complete(name)), [8, 1, 2]);
}

#[test]
fn a_leak_sanitizer_finds_nothing() {
    let workshop = Workshop::default();
    let mut rustc = workshop.compiler("rustc", &source("builds/sanitized.rs"), "-Zsanitizer=leak");
    succeed(rustc.arg("-Cunsafe-allow-abi-mismatch=sanitizer").env("RUSTC_BOOTSTRAP", "1"));
    succeed(&mut workshop.command("./sanitized"));
    succeed(workshop.command(xray_command()).args(["record", "./sanitized"]));
}
