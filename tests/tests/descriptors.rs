//! The runtime never reads, writes or closes a descriptor of the program's.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use xray_rt::{Recorder, Triggers};
use xray_tests::workload::*;
use xray_tests::{Sandbox, stderr, succeed, wait_until, without_system_calls, xray_command};

xray_tests::llvm_judges_every_log!();

const STREAM: &str = "patch_premain=true xray_mode=xray-basic";
/// Today's kernels, those before 5.9, and those under Docker's default seccomp profile.
const MISSING_CALLS: [&[i64]; 3] =
    [&[], &[libc::SYS_close_range], &[libc::SYS_close_range, libc::SYS_unshare]];

fn close(descriptors: std::ops::Range<i32>) {
    // SAFETY: the tests use none of these again.
    descriptors.for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
}

fn streamed(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.command(&[]);
    command.env("XRAY_OPTIONS", STREAM).env("XRAY_BASIC_OPTIONS", "path=run.xray");
    command
}

#[test]
fn a_program_that_closes_what_it_inherited_keeps_its_own_file_and_its_log() {
    let sandbox = Sandbox::new(|| {
        close(3..64);
        let mut file = File::create("data").unwrap();
        file.write_all(b"mine").unwrap();
        leaves(10_000);
        std::mem::forget(file);
    });
    for (missing, has_own_table) in MISSING_CALLS.into_iter().zip([true, true, false]) {
        let output = succeed(without_system_calls(&mut streamed(&sandbox), missing));
        assert_eq!(fs::read(sandbox.path("data")).unwrap(), b"mine");
        assert_eq!(stderr(&output).contains("cannot write the log"), !has_own_table);
        assert!(!has_own_table || sandbox.trace("run.xray").complete("leaf") == 10_000);
    }
}

#[test]
fn the_listener_takes_no_client_of_the_programs_and_a_fork_closes_none_of_its_files() {
    let sandbox = Sandbox::new(|| {
        close(3..64);
        let own = UnixListener::bind("own").unwrap();
        let _client = UnixStream::connect("own").unwrap();
        let mut attach = Command::new(std::env::var("XRAY_COMMAND").unwrap());
        attach.args(["attach", &std::process::id().to_string()]).env_remove("XRAY_OPTIONS");
        println!("attached: {}", attach.output().unwrap().status.success());
        join(fork(|| _ = own.local_addr().unwrap()));
        own.set_nonblocking(true).unwrap();
        own.accept().unwrap();
    });
    for (missing, has_own_table) in MISSING_CALLS.into_iter().zip([true, true, false]) {
        let sandbox = sandbox.anew();
        let mut command = sandbox.command(&[]);
        command.env("XRAY_OPTIONS", "listen=true").env("XRAY_COMMAND", xray_command());
        let output = succeed(without_system_calls(&mut command, missing));
        assert!(
            !has_own_table || String::from_utf8(output.stdout).unwrap().contains("attached: true")
        );
    }
}

#[test]
fn the_tracers_threads_keep_no_pipe_of_the_programs_open_and_add_nothing_to_its_table() {
    let sandbox = Sandbox::new(|| {
        let (mut pipe, to_pipe) = std::io::pipe().unwrap();
        let count = || fs::read_dir("/proc/thread-self/fd").unwrap().count();
        let before = count();
        let _stream = Recorder::stream("run.xray").start().unwrap();
        let _flight = Recorder::flight().triggers(Triggers::new(".").crash()).start().unwrap();
        xray_rt::listen().unwrap();
        assert_eq!(count(), before);
        drop(to_pipe);
        // SAFETY: this takes no pointer. It ends the process if the read hangs.
        unsafe { libc::alarm(120) };
        assert_eq!(pipe.read(&mut [0]).unwrap(), 0);
    });
    for missing in &MISSING_CALLS[..2] {
        succeed(without_system_calls(&mut sandbox.command(&[]), missing));
    }
}

#[test]
fn with_its_standard_streams_closed_a_programs_output_stays_out_of_the_log() {
    let sandbox = Sandbox::new(|| {
        println!("the program's own output");
        eprintln!("the program's own output");
        leaves(3);
    });
    for missing in MISSING_CALLS {
        let mut command = streamed(&sandbox);
        // SAFETY: `close` is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(()).inspect(|()| close(0..3))) };
        succeed(without_system_calls(&mut command, missing));
        let trace = sandbox.trace("run.xray");
        assert!(!String::from_utf8_lossy(&trace.bytes).contains("own output"));
        assert_eq!(trace.complete("leaf"), 3);
    }
}

#[test]
fn warnings_follow_a_redirection_of_standard_error_but_stay_out_of_a_file_that_took_its_number() {
    let sandbox = Sandbox::new(|| {
        // Each makes one warning: from the triggers' thread, and from the main thread at exit.
        let triggers = Triggers::new("snapshots").signal(libc::SIGUSR1);
        std::mem::forget(Recorder::flight().triggers(triggers).start().unwrap());
        std::mem::forget(Recorder::stream("/dev/full").start().unwrap());
        match std::env::var("STDERR").unwrap().as_str() {
            "redirected" => {
                let log = File::options().create(true).append(true).open("file").unwrap();
                // SAFETY: this takes no pointer.
                unsafe { libc::dup2(log.as_raw_fd(), 2) };
            }
            "reused" => {
                close(2..3);
                let data = File::create("file").unwrap();
                assert_eq!(data.as_raw_fd(), 2);
                std::mem::forget(data);
            }
            _ => drop(File::create("file").unwrap()),
        }
        send_signal(std::process::id() as i32, libc::SIGUSR1);
        wait_until("there is a snapshot", || fs::read_dir("snapshots").unwrap().count() > 0);
    });
    for (kind, expected) in [("kept", [2, 0]), ("redirected", [0, 2]), ("reused", [0, 0])] {
        let sandbox = sandbox.anew();
        let output = succeed(sandbox.command(&[]).env("STDERR", kind));
        let texts = [stderr(&output), fs::read_to_string(sandbox.path("file")).unwrap()];
        assert_eq!(texts.each_ref().map(|it| it.matches("xray: ").count()), expected, "{texts:?}");
    }
}
