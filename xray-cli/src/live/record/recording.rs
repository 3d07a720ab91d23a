//! Records one process, a step at a time. Between steps it holds no thread and no descriptor.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use xray_buffers::protocol::record::{Invitation, Retention};
use xray_buffers::{Arena, Catalog, FlightReader, StreamLog, StreamReader};

use super::listener::open_buffers;
use super::process::Process;
use super::report::{Outcome, Written};
use super::run::{Output, Run};

/// How often a process that records little is looked at...
const QUIET_PAUSE: Duration = xray_buffers::WATCH_PERIOD;
/// ...unless there are hundreds. Each then adds this to the pause, to bound the cost of them all.
const PAUSE_PER_PROCESS: Duration = Duration::from_micros(25);
/// The same for asking whether it has ended, which costs ten times as much.
const CHECK_PAUSE_PER_PROCESS: Duration = Duration::from_micros(250);

pub struct Recording {
    /// Counts the processes in the order of their arrival.
    pub number: u64,
    process: Process,
    pub arena: Arc<Arena>,
    /// As it was sent. Forked children share their parent's.
    catalog: Arc<[u8]>,
    /// `None` until the process has recorded something.
    output: Option<Output>,
    stream: Option<StreamLog>,
    arrived: Instant,
    /// When the process was last known to run, also in ticks. `None` before the first step.
    seen: Option<(Instant, u64)>,
}

/// What a recording needs to know of the others to take a step.
#[derive(Clone, Copy)]
pub struct Turn {
    pub others: u32,
    /// The command has ended, so the log must be completed now.
    pub is_last: bool,
}

pub enum Step {
    Again(Instant),
    Ended { outlives_command: bool },
}

impl Recording {
    /// `last_catalog` is that of the process before, and becomes this one's.
    pub fn new(
        (number, pid): (u64, u32),
        memory: Option<File>,
        catalog_at: u64,
        last_catalog: &mut Arc<[u8]>,
    ) -> Result<Self> {
        let (arena, catalog) = open_buffers(memory, catalog_at)?;
        if **last_catalog != catalog {
            *last_catalog = catalog.into();
        }
        Ok(Self {
            number,
            process: Process::new(pid),
            arena: Arc::new(arena),
            catalog: last_catalog.clone(),
            output: None,
            stream: None,
            arrived: Instant::now(),
            seen: None,
        })
    }

    pub fn is_new(&self) -> bool {
        self.seen.is_none()
    }

    /// Writes what has been recorded since the last step, unless it is time for [`Self::finish`].
    pub fn step(&mut self, run: &Run, invitation: &Invitation, turn: Turn) -> Result<Step> {
        // Young processes are checked often however many there are, or short ones would pile up.
        let check_pause = (CHECK_PAUSE_PER_PROCESS * turn.others).min(self.arrived.elapsed());
        let is_check_due = |(seen, _): (Instant, _)| seen.elapsed() >= check_pause.max(QUIET_PAUSE);
        if turn.is_last || self.seen.is_none_or(is_check_due) {
            let now = (Instant::now(), self.arena.clock().now());
            if self.process.has_ended() {
                return Ok(Step::Ended { outlives_command: false });
            }
            self.seen = Some(now);
        }
        if turn.is_last {
            return Ok(Step::Ended { outlives_command: true });
        }
        self.begin(run, invitation)?;
        let mut pause = QUIET_PAUSE;
        if let (Some(stream), Some(output)) = (&mut self.stream, &mut self.output) {
            pause = output.write(|file| stream.advance(file))?.min(QUIET_PAUSE);
        } else {
            xray_buffers::watch(&self.arena, self.process.pid);
        }
        if pause == QUIET_PAUSE {
            pause = pause.max(PAUSE_PER_PROCESS * turn.others);
        }
        Ok(Step::Again(Instant::now() + pause))
    }

    /// Completes the log. Calls that are still open end when the process was last known to run.
    pub fn finish(
        mut self,
        run: &Run,
        invitation: &Invitation,
        outlives_command: bool,
    ) -> Result<Outcome> {
        self.begin(run, invitation)?;
        let catalog = self.catalog(run)?;
        let Some(mut output) = self.output else { return Ok(Outcome::Idle(catalog)) };
        let end = self.seen.map_or(0, |(_, ticks)| ticks);
        let counts = output.write(|file| match self.stream {
            Some(stream) => stream.finish(Some(end), file),
            None => {
                let flight = FlightReader::adopt(self.arena, invitation.filter.clone());
                flight.snapshot_ending_at(end, &catalog, file)
            }
        })?;
        let path = output.into_path();
        Ok(Outcome::Written(Written::new(self.number, path, &catalog, counts, outlives_command)))
    }

    /// Gets a log once the process has recorded something.
    fn begin(&mut self, run: &Run, invitation: &Invitation) -> Result<()> {
        if self.output.is_some() || self.arena.is_unused() {
            return Ok(());
        }
        let mut output = run.output_for(self.number, self.process.pid);
        if let Retention::Stream { max_size } = invitation.retention {
            let reader =
                StreamReader::adopt(self.arena.clone(), max_size, invitation.filter.clone());
            let catalog = self.catalog(run)?;
            self.stream = Some(output.write(|file| reader.begin(&catalog, file))?);
        }
        self.output = Some(output);
        Ok(())
    }

    fn catalog(&self, run: &Run) -> io::Result<Catalog> {
        Catalog::receive(self.process.pid, &*self.catalog).map(|catalog| run.mark(catalog))
    }
}
