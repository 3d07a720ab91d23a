//! Name patterns and the threshold, from the API, the environment and `xray record`.

use std::process::Output;
use std::sync::Barrier;
use std::time::Duration;

use xray_fmt::Cut;
use xray_rt::{Recorder, xray_custom_event};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, Workshop, faster_than, stderr, succeed};

xray_tests::llvm_judges_every_log!();

const THRESHOLD: Duration = Duration::from_millis(300);
const SLOW_MS: u64 = 320;

fn program() {
    recurse(1, &mut || {
        faster_than(THRESHOLD, || outer(|| leaves(20_000)));
        inner(|| sleep_ms(SLOW_MS));
    });
}

/// Checks a log of `program` that was recorded with the threshold and without `recurse`.
#[track_caller]
fn assert_filtered(trace: &Trace) {
    assert_eq!(
        ["inner", "outer", "leaf", "recurse"].map(|name| trace.calls(name).len()),
        [1, 0, 0, 0]
    );
    assert!(trace.call("inner").duration > THRESHOLD && trace.losses().is_empty());
    let remarks = Vec::from_iter(trace.log.remarks()).join("\n");
    assert!(
        remarks.contains("!recurse`") && remarks.contains("300ms left out 20001 shorter calls"),
        "{remarks}"
    );
}

#[test]
fn the_api_filters_on_either_clock() {
    let sandbox = Sandbox::new(|| {
        let patterns = "workload::*, !recurse";
        let stream =
            Recorder::stream("stream.xray").functions(patterns).threshold(THRESHOLD).start();
        let flight = Recorder::flight().functions(patterns).threshold(THRESHOLD).start();
        program();
        assert_eq!(stream.unwrap().finish().unwrap().short_calls, 20_001);
        flight.unwrap().snapshot("flight.xray").unwrap();
    });
    for clock in ["", "monotonic"] {
        sandbox.succeed(sandbox.command(&[]).env("XRAY_CLOCK", clock));
        ["stream.xray", "flight.xray"].iter().for_each(|log| assert_filtered(&sandbox.trace(log)));
    }
}

#[test]
fn record_filters() {
    let sandbox = Sandbox::new(program);
    for mode in [["--max-size", "1MB"], ["--last", "1MB"]] {
        let filter = ["--threshold", "0.3s", "-F", "workload::*", "-F", "!recurse"];
        sandbox.succeed(&mut sandbox.record(&[&mode[..], &filter].concat()));
        assert_filtered(&sandbox.trace("run.xray"));
    }
    let mistyped = sandbox.record(&["-F", "leef"]).output().unwrap();
    assert_eq!(mistyped.status.code(), Some(1));
    assert!(stderr(&mistyped).contains(
        "no traced function matches `leef`; the nearest names are `xray_tests::workload::leaf`"
    ));
}

/// Runs the program with these variables, and takes the log that it leaves, if any.
fn with_environment(sandbox: &Sandbox, variables: &[(&str, &str)]) -> (Output, Option<Trace>) {
    let output = sandbox.succeed(sandbox.command(&[]).envs(variables.iter().copied()));
    let mut files = sandbox.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let trace = files.next().map(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(name.starts_with("out-filters-") && path.extension().unwrap().len() == 6, "{name}");
        let trace = sandbox.trace(&path);
        std::fs::remove_file(&path).unwrap();
        trace
    });
    (output, trace)
}

#[test]
fn the_environment_starts_either_mode_and_filters() {
    let sandbox = Sandbox::new(program);
    for (mode, variable) in [("xray-fdr", "XRAY_FDR_OPTIONS"), ("xray-basic", "XRAY_BASIC_OPTIONS")]
    {
        let start = (
            "XRAY_OPTIONS",
            &*format!("patch_premain=true xray_mode={mode}:xray_logfile_base=out-"),
        );
        let (output, trace) = with_environment(&sandbox, &[start]);
        assert_eq!((stderr(&output), trace.unwrap().complete("leaf")), (String::new(), 20_000));

        let options = "func_duration_threshold_us=300000 functions=workload::*,!recurse colour=red";
        let (output, trace) = with_environment(&sandbox, &[start, (variable, options)]);
        assert!(
            stderr(&output)
                .starts_with(&format!("xray: {variable}: the option \"colour\" is unknown"))
        );
        assert_filtered(&trace.unwrap());
    }
}

#[test]
fn a_wrong_mode_or_option_is_named_and_the_program_runs_on() {
    let sandbox = Sandbox::new(|| leaves(1));
    for (options, message) in [
        ("xray_mode=xray-fast", "no logging mode \"xray-fast\""),
        ("patch_premain=maybe", "\"patch_premain\" must be true or false"),
        ("xray_mode=xray-basic xray_logfile_base=missing/", "/missing/filters-"),
    ] {
        let (output, trace) = with_environment(&sandbox, &[("XRAY_OPTIONS", options)]);
        assert!(trace.is_none() && stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
#[ignore = "needs root, to make a setuid program"]
fn a_setuid_program_ignores_the_environment() {
    use std::os::unix::fs::{PermissionsExt, chown};
    let workshop = Workshop::default();
    let copy = workshop.path("copy");
    succeed(workshop.command("cp").arg(std::env::current_exe().unwrap()).arg(&copy));
    chown(&copy, Some(65_534), None).unwrap();
    for (path, mode) in [(&workshop.path(""), 0o777), (&copy, 0o4755)] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    let mut setuid = workshop.command(copy);
    setuid.arg("--list");
    succeed(setuid.env("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-basic"));
    assert_eq!(workshop.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_short_call_stays_around_an_event() {
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").threshold(Duration::MAX).start().unwrap();
        outer(|| {
            leaves(3);
            xray_custom_event!("kept");
        });
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(
        (trace.complete("outer"), trace.calls("leaf").len(), trace.events().len()),
        (1, 0, 1)
    );
}

#[test]
fn under_a_threshold_a_snapshot_still_has_the_open_calls_of_blocked_and_busy_threads() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().threshold(Duration::from_millis(5)).start().unwrap();
        let (barrier, stop) = (Barrier::new(3), std::sync::OnceLock::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                recurse(3, &mut || {
                    barrier.wait();
                    stop.wait();
                })
            });
            scope.spawn(|| {
                outer(|| {
                    sleep_ms(10);
                    leaves(1);
                    barrier.wait();
                    while stop.get().is_none() {
                        leaves(1);
                    }
                });
            });
            barrier.wait();
            recorder.snapshot("run.xray").unwrap();
            stop.set(()).unwrap();
        });
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!((trace.cuts("recurse"), trace.cuts("outer")), (vec![Cut::End; 3], vec![Cut::End]));
}

#[test]
fn under_a_threshold_record_has_the_calls_that_were_open_at_a_crash() {
    let sandbox = Sandbox::new(|| {
        outer(|| {
            leaves(9);
            inner(|| std::process::abort())
        })
    });
    assert_eq!(sandbox.record(&["--threshold", "1m"]).output().unwrap().status.code(), Some(134));
    let trace = sandbox.trace("run.xray");
    assert_eq!(["outer", "inner", "leaf"].map(|name| trace.cuts(name).len()), [1, 1, 0]);
}

#[test]
fn a_recorder_without_a_filter_keeps_every_call_beside_a_filtered_recorder() {
    let sandbox = Sandbox::run(|| {
        let flight = Recorder::flight().functions("outer").threshold(THRESHOLD).start().unwrap();
        let stream = Recorder::stream("all.xray").start().unwrap();
        outer(|| leaves(10));
        drop(stream);
        faster_than(THRESHOLD, || outer(|| leaves(10)));
        assert_eq!(flight.snapshot("flight.xray").unwrap().short_calls, 1);
    });
    assert_eq!(
        (sandbox.trace("all.xray").complete("leaf"), sandbox.trace("flight.xray").complete("leaf")),
        (10, 10)
    );
}

#[test]
fn each_name_that_a_report_shows_records_just_its_function() {
    #[xray_rt::xray(name = "load, then save")]
    fn both() {}
    #[xray_rt::xray]
    fn r#type() {}

    let sandbox = Sandbox::new(|| {
        {
            #[xray_rt::xray]
            fn helper() {}
            helper();
        }
        {
            #[xray_rt::xray]
            fn helper() {}
            helper();
        }
        both();
        r#type();
    });
    let called = |options: &[&str]| {
        sandbox.succeed(&mut sandbox.record(options));
        let log = sandbox.trace("run.xray").log;
        let called = log.functions().iter().filter(|function| function.is_called);
        std::collections::BTreeSet::from_iter(called.map(|function| function.name.clone()))
    };
    let names = called(&[]);
    assert_eq!(names.len(), 4, "{names:?}");
    for name in names {
        assert_eq!(called(&["-F", &name]), [name].into());
    }
    assert_eq!(called(&["-F", "r#type", "-F", "load, then save"]).len(), 2);
}
