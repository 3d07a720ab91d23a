//! A stream keeps every call, or says what it could not keep.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::panic::{catch_unwind, resume_unwind};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xray_fmt::{Cut, Loss, Record};
use xray_rt::{Error, Recorder, xray};
use xray_tests::workload::*;
use xray_tests::{Sandbox, succeed, wait_until};

xray_tests::llvm_judges_every_log!();

#[test]
fn every_call_of_many_threads_is_kept_through_hundreds_of_buffers() {
    let trace = Sandbox::streamed(|| {
        std::thread::scope(|scope| {
            for _ in 0..24 {
                scope.spawn(|| outer(|| leaves(20_000)));
            }
        });
    });
    assert_eq!((trace.complete("outer"), trace.complete("leaf")), (24, 480_000));
    assert_eq!(trace.losses(), []);
    assert!(trace.records().filter(|it| matches!(it, Record::NewBuffer { .. })).count() > 200);
}

#[test]
fn every_way_out_of_a_function_is_an_exit() {
    #[xray]
    fn leave(way: u8) -> Result<u8, u8> {
        match way {
            0 => return Ok(0),
            1 => Err(1)?,
            2 => resume_unwind(Box::new(())),
            _ => {}
        }
        Ok(3)
    }
    let trace = Sandbox::streamed(|| {
        let results = [0, 1, 2, 3].map(|way| catch_unwind(|| outer(|| leave(way))).ok());
        assert_eq!(results, [Some(Ok(0)), Some(Err(1)), None, Some(Ok(3))]);
    });
    assert_eq!((trace.complete("outer"), trace.complete("leave")), (4, 4));
}

#[test]
fn a_log_names_its_functions_threads_and_start() {
    struct Holder<T>(T);
    const LINE: u32 = line!();
    impl<T: Copy> Holder<T> {
        #[xray]
        #[inline(always)]
        fn get(&self) -> T {
            self.0
        }
    }
    let before = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let trace = Sandbox::streamed(|| {
        on_thread("größe-größe-größe", || {
            assert_eq!((Holder(1).get(), Holder('a').get()), (1, 'a'))
        });
    });
    let function = trace.log.functions().iter().find(|it| it.is_called).unwrap();
    assert_eq!(
        function.name,
        "stream::a_log_names_its_functions_threads_and_start::Holder<_>::get"
    );
    assert_eq!((function.file.as_str(), function.line), (file!(), LINE + 4));
    let threads: Vec<_> = trace.calls("get").into_iter().map(|call| call.thread).collect();
    assert_eq!(threads, ["größe-größe"; 2]);
    let start = trace.log.clock().unix_nanos(trace.log.clock().start).unwrap();
    assert!((before..before + 60_000_000_000).contains(&start));
}

#[test]
fn a_pause_of_seconds_keeps_its_length_on_either_clock() {
    let sandbox = Sandbox::new(|| {
        let recorder = Recorder::stream("run.xray").start().unwrap();
        let start = std::time::Instant::now();
        outer(|| sleep_ms(2_300));
        std::fs::write("nanos", start.elapsed().as_nanos().to_string()).unwrap();
        recorder.finish().unwrap();
    });
    for clock in ["", "monotonic"] {
        succeed(sandbox.command(&[]).env("XRAY_CLOCK", clock));
        let trace = sandbox.trace("run.xray");
        let around = std::fs::read_to_string(sandbox.path("nanos")).unwrap().parse().unwrap();
        let error = Duration::from_micros(500);
        let expected = Duration::from_millis(2_300) - error..Duration::from_nanos(around) + error;
        assert!(expected.contains(&trace.call("outer").duration), "{:?}", trace.call("outer"));
        assert!(clock.is_empty() || trace.log.clock().frequency == 1_000_000_000);
    }
}

#[test]
#[ignore = "needs two CPUs"]
fn a_move_to_another_cpu_is_logged() {
    fn move_to(cpu: usize) {
        // SAFETY: an all-zero set is valid, and the size is the set's.
        let result = unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut set);
            libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set)
        };
        assert_eq!(result, 0);
    }
    let trace = Sandbox::streamed(|| {
        for cpu in [0, 1, 1, 0, 1] {
            move_to(cpu);
            leaves(1);
        }
    });
    let (mut current, mut cpus) = (0, Vec::new());
    for record in trace.records() {
        match record {
            Record::NewCpu { cpu, .. } => current = cpu,
            Record::Function { action, .. } if action.is_entry() => cpus.push(current),
            _ => {}
        }
    }
    assert_eq!(cpus, [0, 1, 1, 0, 1]);
}

#[test]
fn a_log_without_calls_is_valid_and_private_even_over_an_older_file() {
    let sandbox = Sandbox::run(|| {
        std::fs::write("run.xray", [0xAA; 100_000]).unwrap();
        drop(Recorder::stream("run.xray").start().unwrap());
    });
    assert!(sandbox.trace("run.xray").log.why_no_calls().is_some());
    assert_eq!(sandbox.path("run.xray").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn calls_across_the_start_and_the_end_are_cut() {
    let sandbox = Sandbox::run(|| {
        let recorder = outer(|| Recorder::stream("run.xray").start().unwrap());
        inner(|| {
            sleep_ms(20);
            recorder.finish().unwrap();
        });
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(trace.call("outer").cut, Some(Cut::Start));
    assert_eq!(trace.call("inner").cut, Some(Cut::End));
    assert!(trace.call("inner").duration >= Duration::from_millis(19));
}

#[test]
fn at_its_size_limit_a_stream_stops_and_counts_the_rest() {
    const LIMITS: [u64; 3] = [16 << 10, 100_000, 1_000_000];
    let sandbox = Sandbox::run(|| {
        for limit in LIMITS {
            let recorder =
                Recorder::stream(format!("{limit}.xray")).max_size(limit).start().unwrap();
            recurse(100, &mut || leaves(200_000));
            let summary = recorder.finish().unwrap();
            assert!(summary.reached_max_size);
            assert_eq!(summary.records + summary.lost, 400_200);
        }
    });
    for limit in LIMITS {
        let trace = sandbox.trace(format!("{limit}.xray"));
        assert!((limit / 3..=limit).contains(&(trace.bytes.len() as u64)), "{}", trace.bytes.len());
        assert!(matches!(trace.losses()[..], [(Loss::SizeLimit, _)]));
        assert_eq!(trace.cuts("recurse").len(), 100);
    }
}

fn is_writable(pipe: &impl AsRawFd) -> bool {
    let mut entry = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: `entry` is one element that is valid for writes.
    unsafe { libc::poll(&mut entry, 1, 0) == 1 }
}

#[test]
fn a_stalled_output_holds_threads_up_only_for_a_while_and_the_loss_is_counted() {
    const EARLY_CALLS: u64 = 50_000;
    const CALLS: u64 = 5_000_000;
    let sandbox = Sandbox::run(|| {
        let (mut pipe, to_pipe) = std::io::pipe().unwrap();
        let path = format!("/proc/self/fd/{}", to_pipe.as_raw_fd());
        let recorder = Recorder::stream(path).max_size(4 << 20).start().unwrap();
        // The stream must block on the pipe first, or it would pin the later records and keep them.
        leaves(EARLY_CALLS);
        let mut log = vec![0; 100_000];
        pipe.read_exact(&mut log).unwrap();
        wait_until("the pipe is full", || !is_writable(&to_pipe));
        drop(to_pipe);
        outer(|| leaves(CALLS));
        let copier = std::thread::spawn(move || {
            pipe.read_to_end(&mut log).unwrap();
            std::fs::write("run.xray", log).unwrap();
        });
        let summary = recorder.finish().unwrap();
        copier.join().unwrap();
        assert_eq!(summary.records + summary.lost, 2 * (EARLY_CALLS + CALLS + 1));
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(trace.losses()[0].0, Loss::Stalled);
    assert!(trace.call("outer").unknown_time > Duration::ZERO);
}

#[test]
fn an_unwritable_path_or_a_full_disk_is_an_error_and_the_program_runs_on() {
    Sandbox::run(|| {
        let error = Recorder::stream("missing/run.xray").start().unwrap_err();
        assert!(error.to_string().contains("missing/run.xray (No such file"), "{error}");

        let recorder = Recorder::stream("/dev/full").start().unwrap();
        leaves(100_000);
        let Err(Error::Log { source, .. }) = recorder.finish() else { panic!("no error") };
        assert_eq!(source.kind(), std::io::ErrorKind::StorageFull);
    });
}

#[test]
fn a_log_that_outgrows_its_disk_keeps_its_whole_buffers() {
    let sandbox = Sandbox::run(|| {
        let limit = libc::rlimit { rlim_cur: 700_001, rlim_max: 700_001 };
        // SAFETY: `limit` is valid for reads.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        let recorder = Recorder::stream("run.xray").start().unwrap();
        leaves(100_000);
        assert!(matches!(recorder.finish(), Err(Error::Log { .. })));
    });
    assert!(sandbox.trace("run.xray").complete("leaf") > 20_000);
}

#[test]
fn a_failed_write_is_reported_at_exit_and_sends_the_program_no_signal() {
    let sandbox = Sandbox::new(|| {
        let limit = libc::rlimit { rlim_cur: 1_000, rlim_max: 1_000 };
        // SAFETY: `limit` is valid for reads.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        let flight = Recorder::flight().start().unwrap();
        leaves(1_000);
        assert!(matches!(flight.snapshot("flight.xray"), Err(Error::Log { .. })));
        std::mem::forget(Recorder::stream("/dev/full").start().unwrap());
    });
    assert!(
        xray_tests::stderr(&succeed(&mut sandbox.command(&[])))
            .contains("cannot write the log /dev/full")
    );
}

#[test]
fn a_log_that_is_being_written_is_refused_to_a_second_recorder() {
    let trace = Sandbox::streamed(|| {
        let error = Recorder::stream("run.xray").start().unwrap_err();
        assert!(error.to_string().contains("another recorder is writing it"));
        leaves(1);
    });
    assert_eq!(trace.complete("leaf"), 1);
}

#[test]
fn process_exit_completes_the_log() {
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        outer(|| {
            leaves(1_000);
            std::process::exit(0)
        });
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!((trace.complete("leaf"), trace.call("outer").cut), (1_000, Some(Cut::End)));
}

#[test]
fn recorders_share_the_calls_and_end_without_disturbing_each_other() {
    let sandbox = Sandbox::run(|| {
        let first = Recorder::stream("first.xray").start().unwrap();
        let flight = outer(|| {
            leaves(1);
            let flight = Recorder::flight().start().unwrap();
            leaves(10);
            let second = Recorder::stream("second.xray").start().unwrap();
            leaves(100);
            second.finish().unwrap();
            leaves(1_000);
            flight
        });
        first.finish().unwrap();
        leaves(10_000);
        flight.snapshot("flight.xray").unwrap();
    });
    let leaves = |log| sandbox.trace(log).complete("leaf");
    assert_eq!(["first.xray", "second.xray", "flight.xray"].map(leaves), [1_111, 100, 11_110]);
    assert_eq!(sandbox.trace("first.xray").complete("outer"), 1);
}

#[test]
fn a_reader_keeps_its_log_when_a_new_one_takes_the_path() {
    let sandbox = Sandbox::run(|| {
        let record = |calls| {
            let _recorder = Recorder::stream("run.xray").start().unwrap();
            leaves(calls);
        };
        record(100_000);
        let earlier = xray_analysis::Log::open("run.xray").unwrap();
        record(1);
        let account = xray_analysis::Account::of(&earlier.view()).unwrap();
        assert_eq!(account.rows[0].complete.count, 100_000);
    });
    assert_eq!(sandbox.trace("run.xray").complete("leaf"), 1);
}

#[test]
fn a_stream_that_does_not_start_leaves_no_file() {
    let sandbox = Sandbox::run(|| {
        Recorder::stream("run.xray").functions("leef").start().unwrap_err();
    });
    assert!(!sandbox.path("run.xray").exists());
}

#[test]
fn a_log_at_the_path_of_a_descriptor_goes_to_that_descriptor_each_time() {
    Sandbox::run(|| {
        let (recorder, file) =
            (Recorder::flight().start().unwrap(), tempfile::NamedTempFile::new().unwrap());
        for _ in 0..3 {
            leaves(10);
            let path = format!("/dev/fd/{}", file.as_raw_fd());
            let bytes = recorder.snapshot(path).unwrap().bytes;
            assert_eq!(file.as_file().metadata().unwrap().len(), bytes);
        }
    });
}

#[test]
fn a_log_whose_file_is_moved_before_its_first_write_leaves_the_others_alone() {
    use std::io::Write;
    use xray_buffers::LogFile;
    let folder = tempfile::tempdir().unwrap();
    let [path, moved] = ["run.xray", "moved.xray"].map(|name| folder.path().join(name));
    std::fs::write(&path, "earlier").unwrap();
    let mut first = LogFile::open(&path).unwrap();
    std::fs::rename(&path, &moved).unwrap();
    let mut second = LogFile::open(&path).unwrap();
    second.write_all(b"second").unwrap();
    assert_eq!(first.write_all(b"first").unwrap_err().kind(), std::io::ErrorKind::ResourceBusy);
    drop(second);
    first.write_all(b"first").unwrap();
    assert_eq!([path, moved].map(|it| std::fs::read_to_string(it).unwrap()), ["first", "earlier"]);
}

#[test]
fn whoever_has_an_empty_file_open_cannot_read_the_log_that_takes_its_path() {
    Sandbox::run(|| {
        let earlier = std::fs::File::create("run.xray").unwrap();
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        assert!(std::fs::metadata("run.xray").unwrap().len() > 0);
        assert_eq!(earlier.metadata().unwrap().len(), 0);
    });
}

#[test]
fn a_process_ends_with_its_last_thread_and_flushes_its_output() {
    let sandbox = Sandbox::new(|| {
        let fork_and_return = || {
            // SAFETY: the child needs no other thread of its parent's, and the text is a C string.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    std::mem::forget(Recorder::stream("run.xray").start().unwrap());
                    leaves(3);
                    libc::printf(c"still buffered".as_ptr());
                }
                child
            }
        };
        let child = std::thread::spawn(fork_and_return).join().unwrap();
        wait_until("the child has ended", || {
            let stat = std::fs::read_to_string(format!("/proc/{child}/status")).unwrap();
            stat.contains("State:\tZ") && stat.contains("Threads:\t1\n")
        });
        join(child);
    });
    let output = succeed(&mut sandbox.command(&[]));
    assert!(String::from_utf8(output.stdout).unwrap().contains("still buffered"));
    assert_eq!(sandbox.trace("run.xray").complete("leaf"), 3);
}
