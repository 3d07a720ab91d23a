//! The threads that admit traced processes and write their logs.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Builder};
use std::time::Instant;

use anyhow::{Context, Result};
use xray_buffers::protocol::record::Announcement;

use super::listener::{Arrival, Listener};
use super::recording::{Recording, Step, Turn};
use super::report::Report;
use super::run::Run;
use super::schedule::Schedule;

/// At least two, so that a named log that blocks does not hold up the others.
const WRITERS: std::ops::RangeInclusive<usize> = 2..=16;

struct Session<'a> {
    listener: &'a Listener,
    run: &'a Run,
    schedule: Schedule,
    report: Mutex<Report>,
}

/// Records every process that announces itself during `wait`, and completes their logs.
pub fn record_while<R>(
    listener: &Listener,
    run: &Run,
    wait: impl FnOnce() -> io::Result<R>,
) -> Result<(R, Report)> {
    let session =
        Session { listener, run, schedule: Schedule::default(), report: Mutex::default() };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (stopped, stop) = io::pipe()?;
    let result = thread::scope(|scope| {
        let write_logs = || session.schedule.work(|recording, turn| session.step(recording, turn));
        let admitting = (0..cores.clamp(*WRITERS.start(), *WRITERS.end()))
            .try_for_each(|_| Builder::new().spawn_scoped(scope, write_logs).map(drop))
            .and_then(|()| {
                Builder::new().spawn_scoped(scope, || session.admit_until(stopped.as_fd()))
            });
        let result = wait();
        drop(stop);
        let admitted = admitting.and_then(|it| it.join().expect("admitting processes panicked"));
        session.schedule.close();
        if let Err(error) = admitted.context("cannot admit traced processes") {
            session.report().add(Err(error));
        }
        result
    });
    Ok((result?, std::mem::take(&mut session.report())))
}

impl Session<'_> {
    fn admit_until(&self, stop: BorrowedFd<'_>) -> io::Result<()> {
        let (mut number, mut last_catalog) = (0, Arc::default());
        self.listener.serve(stop, |Arrival { pid, announcement, memory }| match announcement {
            Announcement::Untraced { program, reason } => {
                self.report().add_untraced(program, pid, reason);
            }
            Announcement::Recording { catalog_at } => {
                number += 1;
                match Recording::new((number, pid), memory, catalog_at, &mut last_catalog) {
                    Ok(recording) => {
                        self.run.add_process(number, &recording.arena);
                        self.schedule.add(recording);
                    }
                    Err(error) => {
                        self.report()
                            .add(Err(error.context(format!("cannot record process {pid}"))));
                    }
                }
            }
        })
    }

    fn step(&self, mut recording: Box<Recording>, turn: Turn) -> Option<(Box<Recording>, Instant)> {
        let (number, invitation) = (recording.number, &self.listener.invitation);
        let outcome = match recording.step(self.run, invitation, turn) {
            Ok(Step::Again(due)) => return Some((recording, due)),
            Ok(Step::Ended { outlives_command }) => {
                recording.finish(self.run, invitation, outlives_command)
            }
            Err(error) => Err(error),
        };
        self.run.remove_process(number);
        self.report().add(outcome);
        None
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("nothing panics with the lock")
    }
}
