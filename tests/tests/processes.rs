//! `xray record` follows any number of processes anywhere, holds none up, and ties their logs together.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, parent_id};
use std::time::Duration;

use xray_buffers::protocol::record::{Invitation, VARIABLE};
use xray_fmt::Note;
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, stderr, succeed, time_asleep, wait_until};
use xray_tests::{without_system_calls, xray_command};

fn calls_in_each_log(sandbox: &Sandbox) -> Vec<usize> {
    let mut calls = Vec::from_iter(sandbox.traces().map(|trace| trace.complete("leaf")));
    calls.sort_unstable();
    calls
}

fn run_of(trace: Trace) -> String {
    let mut notes = trace.records().filter_map(|record| Note::parse(record.payload()?).ok());
    notes
        .find_map(|note| if let Note::Run(id) = note { Some(id.to_owned()) } else { None })
        .unwrap()
}

fn number(variable: &str) -> u64 {
    std::env::var(variable).unwrap().parse().unwrap()
}

#[test]
fn a_pre_fork_server_has_more_live_workers_than_record_has_descriptors() {
    const WORKERS: usize = 150;
    let sandbox = Sandbox::new(|| {
        let (mut stopped, stop) = std::io::pipe().unwrap();
        let mut stop = Some(stop);
        let workers = [(); WORKERS].map(|()| {
            fork(|| {
                drop(stop.take());
                leaves(1);
                stopped.read_to_end(&mut Vec::new()).unwrap();
                leaves(2);
            })
        });
        wait_until("each worker has a log", || fs::read_dir(".").unwrap().count() == WORKERS);
        drop(stop);
        workers.into_iter().for_each(join);
    });
    let output =
        succeed(&mut sandbox.command(&["prlimit", "--nofile=32", xray_command(), "record"]));
    assert_eq!(calls_in_each_log(&sandbox), [3; WORKERS]);
    assert!(stderr(&output).contains("wrote 130 more logs beside those: 780 records"));
}

#[test]
fn record_lets_go_of_each_process_that_has_ended_even_if_it_is_never_reaped() {
    let sandbox = Sandbox::new(|| {
        (0..200).for_each(|_| join(fork(|| leaves(1))));
        fork(|| leaves(1));
        wait_until("each child has a log", || fs::read_dir(".").unwrap().count() == 201);
        let maps = || fs::read_to_string(format!("/proc/{}/maps", parent_id())).unwrap();
        wait_until("only our buffers are mapped", || {
            let text = maps();
            let lines = text.lines().filter(|line| line.contains("memfd:xray-record"));
            BTreeSet::from_iter(lines.map(|line| line.split_whitespace().nth(4))).len() == 1
        });
    });
    for options in [&[][..], &["--last", "1MB"]] {
        let sandbox = sandbox.anew();
        succeed(&mut sandbox.record(options));
        assert_eq!(calls_in_each_log(&sandbox), [1; 201]);
    }
}

#[test]
fn while_record_is_stopped_no_child_waits_and_none_is_lost() {
    let sandbox = Sandbox::new(|| {
        let record = parent_id() as i32;
        send_signal(record, libc::SIGSTOP);
        let work = || assert!(time_asleep(|| leaves(5)) < Duration::from_secs(1));
        let joined = std::panic::catch_unwind(|| (0..30).for_each(|_| join(fork(work))));
        send_signal(record, libc::SIGCONT);
        joined.unwrap();
    });
    succeed(&mut sandbox.record(&[]));
    assert_eq!(calls_in_each_log(&sandbox), [5; 30]);
}

#[test]
fn a_call_that_was_open_when_its_process_died_does_not_last_until_record_notices() {
    let sandbox = Sandbox::new(|| {
        let record = parent_id() as i32;
        send_signal(record, libc::SIGSTOP);
        let start = std::time::Instant::now();
        join(fork(|| outer(|| std::process::exit(0))));
        fs::write("nanos", start.elapsed().as_nanos().to_string()).unwrap();
        sleep_ms(200);
        send_signal(record, libc::SIGCONT);
    });
    succeed(&mut sandbox.record(&[]));
    let life = fs::read_to_string(sandbox.path("nanos")).unwrap().parse().unwrap();
    assert!(sandbox.trace("run.xray").call("outer").duration.as_nanos() <= life);
}

#[test]
fn each_program_of_a_chain_of_execs_gets_a_log_without_pidfd_open() {
    let sandbox = Sandbox::new(|| {
        let calls = number("CALLS");
        leaves(calls);
        if calls < 4 {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            panic!(
                "{}",
                again.args(std::env::args().skip(1)).env("CALLS", format!("{}", calls + 1)).exec()
            );
        }
    });
    succeed(without_system_calls(sandbox.record(&[]).env("CALLS", "1"), &[libc::SYS_pidfd_open]));
    assert_eq!(calls_in_each_log(&sandbox), [1, 2, 3, 4]);
    assert_eq!(sandbox.trace("run.xray").complete("leaf"), 1);
}

#[test]
fn a_child_that_cannot_share_its_buffers_is_named_and_runs_on() {
    let sandbox = Sandbox::new(|| {
        leaves(1);
        join(fork(|| {
            let limit = libc::rlimit { rlim_cur: 1_000, rlim_max: 1_000 };
            // SAFETY: `limit` is valid for reads.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
            leaves(2);
        }));
    });
    let said = stderr(&succeed(&mut sandbox.record(&[])));
    assert!(said.contains("ran untraced: cannot share the buffers"), "{said}");
    assert_eq!(calls_in_each_log(&sandbox), [1]);
}

#[test]
fn both_record_and_a_daemon_that_outlives_it_say_that_the_daemon_is_untraced() {
    let sandbox = Sandbox::new(|| {
        let record = format!("/proc/{}/fd/0", parent_id());
        fork(|| {
            wait_until("record has ended", || fs::symlink_metadata(&record).is_err());
            leaves(1);
        });
    });
    let said = stderr(&succeed(&mut sandbox.record(&[])));
    assert!(said.contains("left traced processes running"), "{said}");
    assert!(said.contains("runs untraced: cannot reach"), "{said}");
}

#[test]
fn a_killed_record_leaves_no_socket_behind() {
    let sandbox = Sandbox::new(|| {
        let invitation = Invitation::parse(&std::env::var(VARIABLE).unwrap()).unwrap();
        let socket = invitation.socket_path.unwrap();
        assert!(fs::exists(&socket).unwrap());
        send_signal(parent_id() as i32, libc::SIGKILL);
        wait_until("the socket is gone", || !fs::exists(&socket).unwrap());
        fs::write("done", "").unwrap();
    });
    sandbox.record(&[]).output().unwrap();
    assert!(sandbox.path("done").exists());
}

#[test]
fn a_process_without_the_token_gets_no_log() {
    let sandbox = Sandbox::new(|| {
        if std::env::var_os("IS_STRANGER").is_some() {
            return leaves(2);
        }
        let known = Invitation::parse(&std::env::var(VARIABLE).unwrap()).unwrap();
        let mut stranger = std::process::Command::new(std::env::current_exe().unwrap());
        stranger.args(std::env::args().skip(1)).env("IS_STRANGER", "");
        succeed(stranger.env(VARIABLE, Invitation { token: [0; 16], ..known }.to_text()));
        leaves(1);
    });
    succeed(&mut sandbox.record(&[]));
    assert_eq!(calls_in_each_log(&sandbox), [1]);
}

#[test]
#[ignore = "needs root, to change user and root directory, and to make namespaces"]
fn record_follows_a_locked_down_service_or_the_service_says_why_not() {
    let sandbox = Sandbox::new(|| {
        leaves(1);
        join(fork(|| {
            if std::env::var_os("DROPS_PRIVILEGES").is_some() {
                std::os::unix::fs::chroot(".").unwrap();
                // SAFETY: this takes no pointer.
                assert_eq!(unsafe { libc::setuid(12_345) }, 0);
            }
            leaves(2);
        }));
    });
    for (wrapper, is_recorded) in [
        ("env DROPS_PRIVILEGES=1", true),
        ("unshare --net", true),
        ("unshare --net --pid --fork --mount-proc --map-root-user", true),
        ("unshare --user", false),
    ] {
        let (sandbox, wrapper) = (sandbox.anew(), Vec::from_iter(wrapper.split(' ')));
        let output =
            succeed(&mut sandbox.command(&[&[xray_command(), "record"], &*wrapper].concat()));
        assert_eq!(stderr(&output).contains("namespace does not map"), !is_recorded);
        assert!(!is_recorded || calls_in_each_log(&sandbox) == [1, 2], "{wrapper:?}");
    }
}

#[test]
#[ignore = "needs root, to be a second user"]
fn a_program_sends_nothing_to_another_users_record() {
    let sandbox = Sandbox::new(|| {
        join(fork(|| {
            // SAFETY: this takes no pointer. The program keeps root as its saved user.
            assert_eq!(unsafe { libc::seteuid(0) }, 0);
            leaves(1);
        }));
    });
    let (workshop, directory) = (xray_tests::Workshop::default(), sandbox.path(""));
    succeed(workshop.command("cp").args([xray_command(), "."]));
    succeed(workshop.command("chmod").args(["777", "."]).arg(directory));
    let keep = "--inh-caps=+setuid,+dac_override --ambient-caps=+setuid,+dac_override";
    let wrapper =
        format!("setpriv --reuid=12345 {keep} {} record", workshop.path("xray").display());
    let said = stderr(&succeed(&mut sandbox.command(&Vec::from_iter(wrapper.split(' ')))));
    assert!(said.contains("its socket belongs to another user"), "{said}");
    assert_eq!(sandbox.trace("run.xray").log.called_functions(), 0);
}

#[test]
#[ignore = "needs valgrind"]
fn a_program_under_valgrind_is_recorded_with_a_clock_of_its_own_choice() {
    let sandbox = Sandbox::new(|| leaves(100));
    let valgrind = ["valgrind", "-q", "--tool=none"];
    succeed(&mut sandbox.command(&[&[xray_command(), "record"], &valgrind[..]].concat()));
    assert_eq!(calls_in_each_log(&sandbox), [100]);
}

#[test]
fn a_run_that_records_replaces_all_logs_of_the_earlier_run_and_no_other_file() {
    let sandbox = Sandbox::new(|| (1..=number("CHILDREN")).for_each(|n| join(fork(|| leaves(n)))));
    let record = |children| succeed(sandbox.record(&[]).env("CHILDREN", children));
    let runs = || BTreeSet::from_iter(sandbox.traces().map(run_of));
    record("3");
    let first = runs();
    assert_eq!((first.len(), sandbox.trace("run.xray").complete("leaf")), (1, 1));

    assert!(stderr(&record("0")).contains("run.xray is still the earlier log"));
    assert_eq!((calls_in_each_log(&sandbox), runs()), (vec![1, 2, 3], first.clone()));

    let copies = ["run.base.xray", "run.0.xray"].map(|name| sandbox.path(name));
    copies.iter().for_each(|copy| _ = fs::copy(sandbox.path("run.xray"), copy).unwrap());
    record("2");
    copies.iter().for_each(|copy| fs::remove_file(copy).unwrap());
    assert_eq!(calls_in_each_log(&sandbox), [1, 2]);
    assert!(runs().len() == 1 && runs() != first);
}
