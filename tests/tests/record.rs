//! `xray record` traces a program that has nothing but the attribute.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use xray_fmt::{Cut, Loss};
use xray_rt::Recorder;
use xray_tests::workload::*;
use xray_tests::{Sandbox, stderr, succeed, xray_command};

xray_tests::llvm_judges_every_log!();

fn recorder_pid() -> i32 {
    std::os::unix::process::parent_id() as i32
}

#[test]
fn record_then_account_shows_the_functions_by_name() {
    let sandbox = Sandbox::new(|| outer(|| leaves(100_000)));
    succeed(&mut sandbox.record(&["-o", "mine.xray"]));
    assert_eq!(sandbox.trace("mine.xray").complete("leaf"), 100_000);
    let log = sandbox.path("mine.xray");
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let csv = succeed(Command::new(xray_command()).args(["account", "--format", "csv"]).arg(log));
    let csv = String::from_utf8(csv.stdout).unwrap();
    let heading =
        "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function,total,cpu,errors,panics\n";
    assert!(csv.starts_with(heading));
    assert!(
        csv.lines().any(|row| row.contains(",100000,") && row.contains("workload::leaf")),
        "{csv}"
    );
}

#[test]
fn the_log_is_whole_and_the_status_is_passed_on_however_the_program_ends() {
    let sandbox = Sandbox::new(|| {
        outer(|| {
            leaves(50_000);
            match std::env::var("ENDING").unwrap().as_str() {
                "exit" => std::process::exit(42),
                "abort" => std::process::abort(),
                "kill" => send_signal(std::process::id() as i32, libc::SIGKILL),
                // Ctrl-C goes to the whole group.
                "interrupt" => send_signal(0, libc::SIGINT),
                _ => {
                    _ = Command::new("sh")
                        .args(["-c", &format!("kill {}", recorder_pid())])
                        .status()
                }
            }
            loop {
                std::thread::park();
            }
        });
    });
    for (ending, status) in
        [("exit", 42), ("abort", 134), ("kill", 137), ("interrupt", 130), ("stop", 143)]
    {
        // A shell starts background jobs, such as a test runner, with SIGINT ignored.
        let mut command =
            sandbox.command(&["env", "--default-signal=INT", xray_command(), "record", "--"]);
        let output = command.env("ENDING", ending).process_group(0).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{ending}: {}", stderr(&output));
        assert_eq!(stderr(&output).contains("killed by SIG"), ending != "exit");
        let trace = sandbox.trace("run.xray");
        assert_eq!((trace.complete("leaf"), trace.call("outer").cut), (50_000, Some(Cut::End)));
    }
}

#[test]
fn the_program_runs_on_if_record_is_killed() {
    let sandbox = Sandbox::new(|| {
        send_signal(recorder_pid(), libc::SIGKILL);
        leaves(5_000_000);
        println!("still here");
    });
    let output = sandbox.record(&[]).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("still here"));
}

#[test]
fn each_traced_process_of_a_command_gets_a_log() {
    let sandbox = Sandbox::new(|| leaves(std::env::var("CALLS").unwrap().parse().unwrap()));
    let script = r#"CALLS=1 "$@"; CALLS=2 "$@" & CALLS=3 "$@"; wait"#;
    succeed(&mut sandbox.command(&[xray_command(), "record", "sh", "-c", script, "sh"]));
    let mut calls: Vec<_> = sandbox.traces().map(|trace| trace.complete("leaf")).collect();
    calls.sort_unstable();
    assert_eq!((calls, sandbox.trace("run.xray").complete("leaf")), (vec![1, 2, 3], 1));
}

#[test]
fn a_programs_own_recorder_works_beside_record() {
    let sandbox = Sandbox::new(|| {
        outer(|| {
            leaves(1);
            let recorder = Recorder::flight().memory(1 << 20).start().unwrap();
            leaves(10);
            recorder.snapshot("own.xray").unwrap();
            leaves(200_000);
            drop(recorder);
            leaves(100);
        });
    });
    succeed(&mut sandbox.record(&[]));
    assert_eq!(sandbox.trace("own.xray").complete("leaf"), 10);
    let trace = sandbox.trace("run.xray");
    assert_eq!(
        (trace.complete("leaf"), trace.complete("outer"), trace.losses()),
        (200_111, 1, vec![])
    );
}

#[test]
fn at_the_size_limit_record_says_how_to_raise_it() {
    let sandbox = Sandbox::new(|| leaves(100_000));
    let output = succeed(&mut sandbox.record(&["--max-size", "200KB"]));
    assert!(stderr(&output).contains("raise it with --max-size"));
    let trace = sandbox.trace("run.xray");
    assert!(trace.bytes.len() <= 200_000 && trace.losses()[0].0 == Loss::SizeLimit);
}

#[test]
fn when_nothing_was_recorded_both_commands_say_why() {
    let sandbox = Sandbox::new(|| {});
    let account =
        || succeed(Command::new(xray_command()).arg("account").arg(sandbox.path("run.xray")));

    let untraced = succeed(&mut sandbox.command(&[xray_command(), "record", "true"]));
    for output in [untraced, account()] {
        assert!(
            stderr(&output).contains("ran no program with a traced function"),
            "{}",
            stderr(&output)
        );
    }
    assert!(sandbox.trace("run.xray").log.functions().is_empty());

    std::fs::remove_file(sandbox.path("run.xray")).unwrap();
    assert!(stderr(&succeed(&mut sandbox.record(&[]))).contains("traced functions, and ran none"));
    assert!(stderr(&account()).contains("no function with #[xray] ran"));
}

#[test]
fn a_run_that_records_nothing_leaves_an_earlier_log_alone() {
    let sandbox = Sandbox::new(|| {});
    std::fs::write(sandbox.path("run.xray"), "earlier").unwrap();
    let output = sandbox.command(&[xray_command(), "record", "./missing"]).output().unwrap();
    assert_eq!(output.status.code(), Some(127));
    assert!(stderr(&output).contains("cannot run ./missing"));
    let untraced = ["false", "true"].map(|it| sandbox.command(&[xray_command(), "record", it]));
    for mut command in
        untraced.into_iter().chain([&["-F", "leef"][..], &[]].map(|it| sandbox.record(it)))
    {
        assert!(stderr(&command.output().unwrap()).contains("still the earlier log"));
    }
    assert_eq!(std::fs::read(sandbox.path("run.xray")).unwrap(), b"earlier");
}

#[test]
fn a_log_that_cannot_be_written_fails_the_run_but_not_the_program() {
    let sandbox = Sandbox::new(|| {
        leaves(100_000);
        std::fs::write("ran", "").unwrap();
    });
    for (path, runs) in [("missing/run.xray", false), ("/dev/full", true)] {
        let output = sandbox.record(&["-o", path]).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(path), "{}", stderr(&output));
        assert_eq!(sandbox.path("ran").exists(), runs);
    }
}
