//! The flight recorder: it keeps the recent past in memory, and writes snapshots of it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xray_buffers::{Arena, FlightReader, LogFile};

use super::outcome::summarise;
use super::triggers::{Armed, SnapshotFiles};
use crate::config::{FlightSettings, Summary};
use crate::control::{Claim, Owner};
use crate::error::Error;
use crate::sync::lock;

pub struct Flight {
    triggers: Option<Armed>,
    reader: Mutex<FlightReader>,
    claim: Claim,
}

impl Flight {
    pub const LEAST_MEMORY: usize = *Arena::MEMORY.start();

    /// This does not patch.
    pub fn start(settings: &FlightSettings) -> Result<Self, Error> {
        let FlightSettings { memory, triggers, filter } = settings;
        let memory = memory.unwrap_or(Arena::DEFAULT_MEMORY);
        let allowed = Self::LEAST_MEMORY as u64..=*Arena::MEMORY.end() as u64;
        Error::check_limit("a flight recorder's `memory`, in bytes,", memory as u64, allowed)?;

        // A function that a trigger watches is patched whatever the filter says.
        let watched = triggers.iter().flat_map(|it| &it.slow_calls).map(|(patterns, _)| patterns);
        let claim = Claim::matching(Owner::Program, filter, watched.map(String::as_str))?;
        let new_reader =
            || claim.add_reader(|arena| FlightReader::join(arena, memory, filter.clone()));
        let reader = Mutex::new(new_reader()?);
        // Triggers have their own reader, since the program can crash in the middle of a snapshot.
        let arm = |triggers| {
            let files = SnapshotFiles::new(triggers, claim.catalog.clone())?;
            Armed::new(triggers, new_reader()?, Box::new(files), &claim)
        };
        Ok(Self { triggers: triggers.as_ref().map(arm).transpose()?, reader, claim })
    }

    pub fn patch(&self) -> Result<(), Error> {
        self.claim.patch()
    }

    pub fn snapshot(&self, path: &Path) -> Result<Summary, Error> {
        self.claim.generation.check()?;
        LogFile::open(path).and_then(|mut file| self.write(&mut file)).map_err(Error::log(path))
    }

    pub fn snapshot_to(&self, out: &mut dyn Write) -> Result<Summary, Error> {
        self.claim.generation.check()?;
        self.write(out).map_err(Error::Writer)
    }

    pub fn trigger(&self, reason: &str) -> Result<Option<PathBuf>, Error> {
        self.claim.generation.check()?;
        self.triggers.as_ref().ok_or(Error::NoTriggers)?.fire(reason)
    }

    pub fn finish(self) -> Result<(), Error> {
        self.claim.generation.unless_forked(self).map(drop)
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<Summary> {
        lock(&self.reader).snapshot(&self.claim.catalog, None, out).map(summarise)
    }
}
