//! A running stream or flight recorder.
//!
//! In each, the claim is dropped last, so that open calls are cut by the end of the log and not by
//! a toggle.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use xray_buffers::{Arena, LogFile};
use xray_fmt::{Filter, Loss};

use super::control::Claim;
use super::process::Process;
use super::stream_thread::StreamThread;
use super::triggers::{Armed, Snapshots};
use super::{check_limit, lock};
use crate::{Error, Summary, Triggers};

pub const LEAST_MEMORY: usize = *Arena::MEMORY.start();

pub struct Stream {
    thread: StreamThread,
    path: PathBuf,
    claim: Claim,
}

impl Stream {
    pub fn start(path: PathBuf, max_size: Option<u64>, filter: &Filter) -> Result<Self, Error> {
        use xray_buffers::Stream;
        let max_size = max_size.unwrap_or(Stream::DEFAULT_MAX_SIZE);
        check_limit(
            "a stream's `max_size`, in bytes,",
            max_size,
            Stream::LEAST_MAX_SIZE,
            u64::MAX,
        )?;
        let file = LogFile::open(&path).map_err(log_error(&path))?;
        let (stream, claim) =
            start(filter.clone(), |arena, filter| Stream::join(arena, max_size, filter))?;
        let thread =
            claim.process.streams.spawn(stream, claim.catalog.clone(), file, path.clone())?;
        Ok(Self { thread, path, claim })
    }

    pub fn patch(&self) -> Result<(), Error> {
        self.claim.patch()
    }

    pub fn finish(self) -> Result<Summary, Error> {
        let Self { thread, path, claim } = unless_forked(self.claim.process, self)?;
        let result = thread.finish().map(summarise).map_err(log_error(&path));
        drop(claim);
        result
    }
}

pub struct Flight {
    triggers: Option<Armed>,
    reader: Mutex<xray_buffers::Flight>,
    claim: Claim,
}

impl Flight {
    pub fn start(
        memory: Option<usize>,
        triggers: Option<&Triggers>,
        filter: &Filter,
    ) -> Result<Self, Error> {
        let memory = memory.unwrap_or(Arena::DEFAULT_MEMORY);
        let (least, most) = Arena::MEMORY.into_inner();
        check_limit(
            "a flight recorder's `memory`, in bytes,",
            memory as u64,
            least as u64,
            most as u64,
        )?;
        let ((reader, second), claim) = start(filter.clone(), |arena, filter| {
            let join = || xray_buffers::Flight::join(arena.clone(), memory, filter.clone());
            // Triggers have their own, since the program can crash in the middle of a snapshot.
            Some((join()?, if triggers.is_some() { Some(join()?) } else { None }))
        })?;
        let arm = |(triggers, reader)| {
            Armed::new(
                triggers,
                Box::new(Snapshots::new(triggers, reader, claim.catalog.clone())?),
                &claim,
            )
        };
        let triggers = triggers.zip(second).map(arm).transpose()?;
        Ok(Self { triggers, reader: Mutex::new(reader), claim })
    }

    pub fn patch(&self) -> Result<(), Error> {
        self.claim.patch()
    }

    pub fn snapshot(&self, path: &Path) -> Result<Summary, Error> {
        self.claim.process.check_not_forked()?;
        LogFile::open(path).and_then(|mut file| self.write(&mut file)).map_err(log_error(path))
    }

    pub fn snapshot_to(&self, out: &mut dyn Write) -> Result<Summary, Error> {
        self.claim.process.check_not_forked()?;
        self.write(out).map_err(Error::Writer)
    }

    pub fn trigger(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.claim.process.check_not_forked()?;
        self.triggers.as_ref().ok_or(Error::NoTriggers)?.pull(reason)
    }

    pub fn finish(self) -> Result<(), Error> {
        unless_forked(self.claim.process, self).map(drop)
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<Summary> {
        lock(&self.reader).snapshot(&self.claim.catalog, None, out).map(summarise)
    }
}

/// Writes a log that is in memory to a file that only its owner can read.
pub fn save(path: &Path, log: &[u8]) -> Result<(), Error> {
    LogFile::open(path).and_then(|mut file| file.write_all(log)).map_err(log_error(path))
}

/// Starts a recorder, which `join` adds to the arena. It does not patch.
pub fn start<R>(
    filter: Filter,
    join: impl FnOnce(Arc<Arena>, Filter) -> Option<R>,
) -> Result<(R, Claim), Error> {
    Process::get()?.control(|control| {
        control.start(control.matching(&filter.functions)?, None, |arena| join(arena, filter))
    })
}

/// A child must not drop a recorder: its threads are not there, and its arena is the parent's.
fn unless_forked<T>(owner: &Process, recorder: T) -> Result<T, Error> {
    let recorder = ManuallyDrop::new(recorder);
    owner.check_not_forked().map(|()| ManuallyDrop::into_inner(recorder))
}

pub fn log_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Log { path: path.to_owned(), source }
}

fn summarise(summary: xray_buffers::Summary) -> Summary {
    Summary {
        bytes: summary.bytes,
        records: summary.records,
        lost: summary.lost(),
        short_calls: summary.short_calls,
        reached_max_size: summary.losses().any(|(cause, _)| cause == Loss::SizeLimit),
    }
}
