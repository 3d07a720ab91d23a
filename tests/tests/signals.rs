//! Under `xray record` the program gets each signal once, as it would alone.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};
use std::ptr::{null, null_mut};

use libc::{SIGHUP, SIGINT, SIGRTMAX, SIGRTMIN, SIGTERM, SIGUSR1};
use xray_tests::workload::*;
use xray_tests::{Sandbox, succeed, xray_command};

/// Prints the number of each signal that it gets, and ends at `SIGRTMAX`.
fn print_signals() {
    extern "C" fn print(signal: i32) {
        let line = [b'#', b'0' + signal as u8 / 10, b'0' + signal as u8 % 10, b'\n'];
        // SAFETY: the line is valid for reads, and both calls are async-signal-safe.
        unsafe {
            libc::write(1, line.as_ptr().cast(), line.len());
            if signal == SIGRTMAX() {
                libc::_exit(0);
            }
        }
    }
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGUSR1, libc::SIGALRM, SIGRTMIN(), SIGRTMAX()] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(signal, print as *const () as usize) };
    }
    leaves(1);
    println!("#00");
    loop {
        std::thread::park();
    }
}

struct Recorded {
    record: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Recorded {
    fn start(command: &mut std::process::Command) -> Self {
        let mut record = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(record.stdout.take().unwrap()).lines();
        let mut this = Self { record, lines };
        assert_eq!(this.next_signal(), 0);
        this
    }

    fn pid(&self) -> i32 {
        self.record.id() as i32
    }

    fn next_signal(&mut self) -> i32 {
        self.lines.find_map(|line| line.unwrap().split_once('#')?.1.parse().ok()).unwrap()
    }

    /// The program must get `signal`, and no other. `xray record` passes signals on in the order of
    /// their numbers, so a second one would come before the marker.
    #[track_caller]
    fn assert_gets_once(&mut self, signal: i32) {
        assert_eq!(self.next_signal(), signal);
        send_signal(self.pid(), SIGRTMIN());
        assert_eq!(self.next_signal(), SIGRTMIN(), "signal {signal} came twice");
    }

    fn end(mut self) {
        send_signal(self.pid(), SIGRTMAX());
        assert_eq!(self.next_signal(), SIGRTMAX());
        assert!(self.record.wait().unwrap().success());
    }
}

#[test]
fn a_signal_to_record_or_to_its_process_group_reaches_the_program_once() {
    let sandbox = Sandbox::new(print_signals);
    // Under `setsid` the program is outside the group.
    for wrapper in ["env", "setsid"] {
        let mut command = sandbox.command(&[xray_command(), "record", wrapper]);
        let mut recorded = Recorded::start(command.process_group(0));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGUSR1, libc::SIGALRM, SIGRTMIN()] {
            for target in [-recorded.pid(), recorded.pid(), -recorded.pid()] {
                send_signal(target, signal);
                recorded.assert_gets_once(signal);
            }
        }
        recorded.end();
        assert_eq!(sandbox.trace("run.xray").complete("leaf"), 1);
    }
}

#[test]
fn ctrl_c_and_the_hangup_of_records_own_terminal_reach_the_program_once() {
    let sandbox = Sandbox::new(print_signals);
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: both are valid for writes, and nothing else owns the new descriptors.
    let [keyboard, terminal] = unsafe {
        assert_eq!(libc::openpty(&mut keyboard, &mut terminal, null_mut(), null(), null()), 0);
        // The copies are closed on exec.
        [keyboard, terminal].map(|it| File::from_raw_fd(it).try_clone().unwrap())
    };
    let mut command = sandbox.command(&["setsid", "--ctty", xray_command(), "record"]);
    let mut recorded = Recorded::start(command.stdin(terminal));
    std::io::Write::write_all(&mut &keyboard, b"\x03").unwrap();
    recorded.assert_gets_once(SIGINT);
    drop(keyboard);
    recorded.assert_gets_once(SIGHUP);
    recorded.end();
}

#[test]
fn the_program_inherits_the_blocked_and_the_ignored_signals() {
    let report = |wrapper: &[&str]| {
        let directory = tempfile::tempdir().unwrap();
        let mut command = std::process::Command::new("env");
        command.args(["--ignore-signal=HUP,CHLD,PIPE", "--block-signal=USR2"]).args(wrapper);
        succeed(command.args(["grep", "^Sig[BI]", "/proc/self/status"]).current_dir(&directory))
            .stdout
    };
    assert_eq!(
        String::from_utf8(report(&[xray_command(), "record"])),
        String::from_utf8(report(&[]))
    );
}

#[test]
fn a_signal_that_the_program_sends_to_its_parent_does_not_come_back() {
    let sandbox = Sandbox::new(|| {
        send_signal(std::os::unix::process::parent_id() as i32, SIGUSR1);
        print_signals();
    });
    Recorded::start(&mut sandbox.record(&[])).end();
}

#[test]
fn under_nohup_subprocesses_ignore_a_hangup_that_is_a_trigger() {
    Sandbox::run(|| {
        xray_tests::signals::ignore(SIGHUP);
        let triggers = xray_rt::Triggers::new(".").signal(SIGHUP);
        let _recorder = xray_rt::Recorder::flight().triggers(triggers).start().unwrap();
        succeed(std::process::Command::new("sh").args(["-c", "kill -HUP $$"]));
    });
}
