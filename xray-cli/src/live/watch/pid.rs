//! Watches a running process that listens, until it ends or the user interrupts.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use xray_buffers::protocol::{Reply, Request};
use xray_fmt::{Filter, FunctionId, Identity, choose_functions};

use super::watcher::{Setup, Watcher};
use crate::live::connection::{Connection, wrong_reply};
use crate::live::messages::say;
use crate::live::record::process::Process;

/// How long to wait before asking again a process that has stopped answering.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Fails unless the process listens, and has functions that match `worst`.
pub fn check(pid: u32, worst: &[String]) -> Result<()> {
    let reply = Connection::open(pid, &Request::List)?.answer(&mut io::sink())?;
    let Reply::Functions(functions) = reply else { return Err(wrong_reply()) };
    let functions = (1..).map_while(FunctionId::new).zip(&functions);
    let identities =
        functions.map(|(id, it)| Identity { id, name: &it.name, file: &it.file, line: it.line });
    choose_functions(worst.iter().map(String::as_str), identities)?;
    Ok(())
}

/// The log with this number.
struct Input<'a>(&'a mut Watcher, u64);

impl Write for Input<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.log(self.1).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn watch(pid: u32, filter: Filter, setup: Setup) -> Result<ExitCode> {
    let (process, request) = (Process::new(pid), Request::Record { filter, max_size: u64::MAX });
    let connect = || Connection::open(pid, &request).and_then(|mut it| it.begun().map(|()| it));
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let (mut connection, mut watcher) = (Some(connect()?), Watcher::start(setup)?);
    let should_finish = |watcher: &mut Watcher| {
        watcher.tick();
        interrupted.load(Relaxed)
    };
    say(format_args!("watching process {pid}; Ctrl-C ends that"));
    for number in 0.. {
        if let Some(mut connection) = connection.take() {
            // The process gives up on a watcher that is stopped, and can be stopped itself.
            let _ =
                connection.answer_until(&mut Input(&mut watcher, number), |it| should_finish(it.0));
            watcher.end_log(number);
        }
        if should_finish(&mut watcher) {
            break;
        }
        std::thread::sleep(RETRY_PAUSE);
        if process.has_ended() {
            say(format_args!("process {pid} has ended"));
            break;
        }
        let remark =
            "the connection to the process broke; its calls until the next one are not counted";
        watcher.remark(remark);
        connection = connect().ok();
    }
    Ok(if watcher.finish() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
