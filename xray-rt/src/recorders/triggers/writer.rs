//! Takes the snapshots of one set of triggers, and reports each on standard error.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xray_buffers::{FlightReader, Freezer};

use super::destination::{Destination, Failure};
use super::signal_names::SignalName;
use crate::error::Error;
use crate::os::warn;

const CRASHED: &str = "the program crashed";

/// Why a snapshot is taken. Each cause has its own rate limit. A crash has none.
#[derive(Clone, Copy)]
pub enum Cause {
    SlowCall,
    OverdueCall,
    Panic,
    Signal,
    Code,
}

impl Cause {
    pub const COUNT: usize = Self::Code as usize + 1;

    /// Reports what came of a snapshot for which no caller waits.
    pub fn report(self, outcome: Result<Option<PathBuf>, Error>) {
        let summary = match self {
            Self::SlowCall => "a call was slow",
            Self::OverdueCall => "a call has not returned",
            Self::Panic => "a thread panicked",
            Self::Signal => "a signal asked for it",
            Self::Code => "the program asked for it",
        };
        outcome.map_or_else(warn, |path| announce(path.as_deref(), summary));
    }
}

/// What has become of a fatal signal.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The program's handler is about to get it, and may end the process without returning. So a
    /// provisional snapshot is written first.
    Undecided = 1,
    /// The program has survived the undecided signal.
    Survived,
    /// The undecided signal is ending the process.
    Confirmed,
    /// It is ending the process, and is no sequel to an undecided one.
    Crashed,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Undecided, Self::Survived, Self::Confirmed, Self::Crashed];
}

pub struct Writer {
    reader: FlightReader,
    /// Keeps a snapshot's moment while the destination waits for its turn. Otherwise it is empty.
    pub freezer: Freezer,
    destination: Box<dyn Destination>,
    /// The triggers that have got no snapshot since the last that did.
    passed_over: Arc<AtomicU64>,
}

impl Writer {
    pub fn new(
        reader: FlightReader,
        destination: Box<dyn Destination>,
        passed_over: Arc<AtomicU64>,
    ) -> Self {
        Self { freezer: reader.freezer(), reader, destination, passed_over }
    }

    /// Takes a snapshot of this moment. Returns the new file, if the destination has files.
    pub fn write(&mut self, reason: impl Display) -> Result<Option<PathBuf>, Error> {
        self.freezer.freeze();
        self.write_frozen(reason)
    }

    /// The same, for the moment that is in `freezer`.
    pub fn write_frozen(&mut self, reason: impl Display) -> Result<Option<PathBuf>, Error> {
        let passed_over = self.passed_over.load(Relaxed);
        let path = self.take(reason, passed_over)?.map(PathBuf::from);
        self.passed_over.fetch_sub(passed_over, Relaxed);
        Ok(path)
    }

    /// This allocates nothing: the allocator may be what crashed.
    pub fn on_fatal_signal(&mut self, signal: i32, verdict: Verdict) {
        if verdict == Verdict::Confirmed && self.destination.provisional().is_some() {
            announce(self.destination.provisional(), CRASHED);
            return self.destination.settle(true);
        }
        self.destination.settle(false);
        if verdict == Verdict::Survived {
            return;
        }
        self.freezer.freeze();
        let reason = format_args!("the program got {}", SignalName(signal));
        match (self.take(reason, self.passed_over.load(Relaxed)), verdict) {
            (Ok(_), Verdict::Undecided) => {}
            (Err(_), Verdict::Undecided) => return,
            (Ok(path), _) => return announce(path, CRASHED),
            (Err(failure), _) => {
                return warn(format_args!("{CRASHED}, and got no snapshot: {failure}"));
            }
        }
        self.destination.mark_provisional();
    }

    fn take(
        &mut self,
        reason: impl Display,
        passed_over: u64,
    ) -> Result<Option<&Path>, Failure<'_>> {
        let reason = fmt::from_fn(|f| match passed_over {
            0 => write!(f, "{reason}"),
            _ => write!(
                f,
                "{reason}; the limits had passed over {passed_over} more since the one before"
            ),
        });
        self.reader.take_frozen(&mut self.freezer);
        let outcome = self.destination.take(&mut self.reader, &reason);
        // The destination may have taken no snapshot. An empty freezer lets go of the blocks.
        self.reader.take_frozen(&mut self.freezer);
        outcome
    }
}

fn announce(path: Option<&Path>, summary: &str) {
    path.inspect(|path| warn(format_args!("wrote {}, as {summary}", path.display())));
}
