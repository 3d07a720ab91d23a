//! Runs a stream or a flight recorder for [`crate::Recorder`].

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xray_buffers::{Arena, Flight, LogFile, Stream};
use xray_fmt::Loss;

use super::control::{Claim, Process, lock};
use super::stream_thread::StreamThread;
use super::{check_limit, warn};
use crate::{Error, Summary};

/// `None` once it is finished.
pub struct Recorder(Option<(Mode, Claim)>);

enum Mode {
    Stream(StreamThread, PathBuf),
    Flight(Box<Mutex<Flight>>),
}

impl Recorder {
    pub fn stream(path: PathBuf, max_size: Option<u64>) -> Result<Self, Error> {
        let max_size = max_size.unwrap_or(Stream::DEFAULT_MAX_SIZE);
        check_limit("a stream's `max_size`", max_size, Stream::LEAST_MAX_SIZE, u64::MAX)?;
        let file = LogFile::open(&path).map_err(log_error(&path))?;
        let process = Process::get()?;
        let (stream, claim) = process.start(None, |arena| Stream::join(arena, max_size))?;
        let thread = process.streams.spawn(stream, claim.catalog.clone(), file)?;
        Ok(Self(Some((Mode::Stream(thread, path), claim))))
    }

    pub fn flight(memory: Option<usize>) -> Result<Self, Error> {
        let memory = memory.unwrap_or(Arena::DEFAULT_MEMORY);
        let (least, most) = Arena::MEMORY.into_inner();
        check_limit("a flight recorder's `memory`", memory as u64, least as u64, most as u64)?;
        let (flight, claim) = Process::get()?.start(None, |arena| Flight::join(arena, memory))?;
        Ok(Self(Some((Mode::Flight(Box::new(Mutex::new(flight))), claim))))
    }

    pub fn snapshot(&self, path: &Path) -> Result<Summary, Error> {
        let Some((Mode::Flight(flight), claim)) = &self.0 else { return Err(Error::NotFlight) };
        claim.process()?;
        let write = |mut file| lock(flight).snapshot(&claim.catalog, &mut file);
        LogFile::open(path).and_then(write).map(summarise).map_err(log_error(path))
    }

    /// The claim goes last, so that open calls are cut by the end of the log and not by a toggle.
    pub fn finish(&mut self) -> Result<Summary, Error> {
        let Some((mode, claim)) = self.0.take() else { return Ok(Summary::default()) };
        if let Err(error) = claim.process() {
            // Its thread is not in this process, and its place in the arena is the parent's.
            std::mem::forget(mode);
            return Err(error);
        }
        match mode {
            Mode::Stream(thread, path) => thread.finish().map(summarise).map_err(log_error(&path)),
            Mode::Flight(_) => Ok(Summary::default()),
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        match self.finish() {
            Ok(_) | Err(Error::Forked) => {}
            Err(error) => warn(error),
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some((Mode::Stream(_, path), _)) => f.debug_tuple("Stream").field(path).finish(),
            _ => f.write_str("Flight"),
        }
    }
}

fn log_error(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    |source| Error::Log { path: path.to_owned(), source }
}

fn summarise(summary: xray_buffers::Summary) -> Summary {
    Summary {
        bytes: summary.bytes,
        records: summary.records,
        lost: summary.losses().map(|(_, records)| records).sum(),
        reached_max_size: summary.losses().any(|(cause, _)| cause == Loss::SizeLimit),
    }
}
