//! Watches the processes that a command starts. They hand over their buffers as to `xray record`.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use xray_buffers::protocol::record::{Announcement, Retention};
use xray_buffers::{Arena, Catalog, StreamLog, StreamReader, WATCH_PERIOD};
use xray_fmt::Filter;

use super::watcher::{Setup, Watcher};
use crate::live::messages::say;
use crate::live::record::child::{self, Child};
use crate::live::record::listener::{Arrival, Listener, open_buffers};
use crate::live::record::process::Process;

/// How often a process is asked whether it has ended, which takes a file of `/proc`.
const CHECK_PERIOD: Duration = Duration::from_millis(100);
const NOTHING_TRACED: &str = "the command ran no program with a traced function that reached \
    `xray watch`: add xray-rt to it, and pass XRAY_RECORD on if it clears the environment";

/// A process that has announced itself.
struct Arrived {
    process: Process,
    arena: Arc<Arena>,
    catalog: Catalog,
}

struct Followed {
    number: u64,
    process: Process,
    arena: Arc<Arena>,
    stream: StreamLog,
    /// When it was last known to run, also in ticks.
    seen: (Instant, u64),
}

pub fn watch(words: &[OsString], filter: Filter, setup: Setup) -> Result<ExitCode> {
    let listener = Listener::bind(Retention::Watch, filter.clone())?;
    let (stopped, stop) = io::pipe()?;
    let child = match Child::spawn(words, &listener.invitation) {
        Ok(child) => child,
        Err(error) => return Ok(child::report_unstartable(&words[0], &error)),
    };
    let (arrivals, arrived) = mpsc::channel();
    let (status, is_written) = thread::scope(|scope| {
        let listener = &listener;
        let admitting = Builder::new().spawn_scoped(scope, move || {
            if let Err(error) = listener.serve(stopped.as_fd(), |arrival| admit(arrival, &arrivals))
            {
                let _ = arrivals.send(Err(anyhow!("no further process can be watched: {error}")));
            }
        });
        let summing = admitting.and_then(|_| {
            Builder::new().spawn_scoped(scope, move || {
                Watcher::start(setup).map(|it| sum(it, &arrived, &filter))
            })
        });
        // Whatever becomes of those threads, the command goes on and gets its signals.
        let status = child.wait();
        drop(stop);
        let summed =
            summing.map_err(anyhow::Error::from).and_then(|it| it.join().unwrap_or(Ok(false)));
        (status, summed.inspect_err(|error| say(format_args!("error: {error:#}"))).unwrap_or(false))
    });
    Ok(match status? {
        0 if !is_written => ExitCode::FAILURE,
        status => status.into(),
    })
}

fn admit(Arrival { pid, announcement, memory }: Arrival<'_>, arrivals: &Sender<Result<Arrived>>) {
    let arrived = match announcement {
        Announcement::Untraced { program, reason } => {
            Err(anyhow!("{program} ran untraced: {reason}"))
        }
        Announcement::Recording { catalog_at } => open_buffers(memory, catalog_at)
            .and_then(|(arena, catalog)| {
                let (process, catalog) = (Process::new(pid), Catalog::receive(pid, &*catalog)?);
                Ok(Arrived { process, arena: Arc::new(arena), catalog })
            })
            .context("a process was not watched"),
    };
    // If nobody sums any more, the process runs on unwatched.
    let _ = arrivals.send(arrived);
}

/// Follows the processes until no more can arrive. Returns whether every interval has been written.
fn sum(mut watcher: Watcher, arrived: &Receiver<Result<Arrived>>, filter: &Filter) -> bool {
    let (mut followed, mut number, mut pause) = (Vec::<Followed>::new(), 0, WATCH_PERIOD);
    loop {
        let first = match arrived.recv_timeout(pause) {
            Err(RecvTimeoutError::Disconnected) => break,
            arrival => arrival.ok(),
        };
        for arrival in first.into_iter().chain(arrived.try_iter()) {
            number += 1;
            match arrival.and_then(|it| Followed::begin(number, it, filter, &mut watcher)) {
                Ok(process) => followed.push(process),
                Err(error) => watcher.remark(&format!("{error:#}")),
            }
        }
        let start = Instant::now();
        for ended in Vec::from_iter(followed.extract_if(.., |it| !it.advance(&mut watcher))) {
            ended.finish(&mut watcher);
        }
        watcher.tick();
        pause = WATCH_PERIOD.saturating_sub(start.elapsed());
    }
    for mut process in followed {
        process.is_running();
        process.finish(&mut watcher);
    }
    if number == 0 {
        watcher.remark(NOTHING_TRACED);
    }
    watcher.finish()
}

impl Followed {
    fn begin(
        number: u64,
        arrived: Arrived,
        filter: &Filter,
        watcher: &mut Watcher,
    ) -> Result<Self> {
        let Arrived { process, arena, catalog } = arrived;
        let reader = StreamReader::adopt_without_waits(arena.clone(), filter.clone());
        let stream = reader.begin(&catalog, watcher.log(number))?;
        Ok(Self { number, process, arena, stream, seen: (Instant::now(), 0) })
    }

    /// Sums what has been recorded since the last time. Returns false if that is at an end.
    fn advance(&mut self, watcher: &mut Watcher) -> bool {
        if self.seen.0.elapsed() >= CHECK_PERIOD && !self.is_running() {
            return false;
        }
        let advanced = self.stream.advance(watcher.log(self.number));
        advanced
            .inspect_err(|error| {
                watcher.remark(&format!("a process is no longer watched: {error}"))
            })
            .is_ok()
    }

    fn is_running(&mut self) -> bool {
        let now = (Instant::now(), self.arena.clock().now());
        let is_running = !self.process.has_ended();
        self.seen = if is_running { now } else { self.seen };
        is_running
    }

    fn finish(self, watcher: &mut Watcher) {
        if let Err(error) = self.stream.finish(Some(self.seen.1), watcher.log(self.number)) {
            watcher.remark(&format!("a process's last calls were not summed: {error}"));
        }
        watcher.end_log(self.number);
    }
}
