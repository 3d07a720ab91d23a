//! The logs of one run: their names, the note that ties them together, and those that they replace.
//!
//! The first process that records anything gets the named log, `STEM.EXT`. Each other one gets
//! `STEM.PID.EXT`. Until then, the logs of an earlier run stay as they are.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use xray_buffers::{Arena, Catalog, ClosedLogFile, LogFile};
use xray_fmt::{Header, Note, Record};

use super::random::random;
use crate::live::log_output::{LogOutput, cannot_write};

/// A log's run note is its second note, after one that has two paths at most.
const HEAD_SIZE: u64 = 16 << 10;

pub struct Run {
    id: String,
    path: PathBuf,
    pub has_earlier_log: bool,
    named: Mutex<Named>,
}

#[derive(Default)]
struct Named {
    /// Until a process takes it.
    file: Option<LogFile>,
    /// By number, the live processes that may yet take it.
    candidates: BTreeMap<u64, Arc<Arena>>,
    /// Removes the logs of the earlier run.
    cleaner: Option<JoinHandle<()>>,
}

/// One process's log.
pub struct Output {
    path: PathBuf,
    file: OutputFile,
}

enum OutputFile {
    /// The named log can be a pipe, so it stays open.
    Named(LogFile),
    /// Yet to be created, with one of these before the extension.
    Planned { pid: u32, number: u64 },
    /// Opened for each write, since there can be more logs than descriptors.
    Closed(ClosedLogFile),
}

impl Run {
    /// Opens the named log at once, so that a bad path is reported before the command runs.
    pub fn new(path: &Path) -> Result<Self> {
        let LogOutput { path, file } = LogOutput::named(path)?;
        Ok(Self {
            id: format!("{:032x}", u128::from_le_bytes(random()?)),
            path,
            has_earlier_log: file.has_earlier(),
            named: Mutex::new(Named { file: Some(file), ..Named::default() }),
        })
    }

    /// Adds the note that says which run a log belongs to.
    pub fn mark(&self, mut catalog: Catalog) -> Catalog {
        catalog.add_first(Note::Run(&self.id));
        catalog
    }

    pub fn add_process(&self, number: u64, arena: &Arc<Arena>) {
        let mut named = self.lock();
        if named.file.is_some() {
            named.candidates.insert(number, arena.clone());
        }
    }

    pub fn remove_process(&self, number: u64) {
        self.lock().candidates.remove(&number);
    }

    /// The log of a process that has recorded something.
    pub fn output_for(&self, number: u64, pid: u32) -> Output {
        let mut named = self.lock();
        let is_first = named.candidates.range(..number).all(|(_, arena)| arena.is_unused());
        let Some(file) = named.file.take_if(|_| is_first) else {
            return Output { path: self.path.clone(), file: OutputFile::Planned { pid, number } };
        };
        named.candidates.clear();
        let earlier = self.has_earlier_log.then(|| run_and_pid(&self.path)).flatten();
        named.cleaner = earlier.and_then(|(id, _)| {
            let path = self.path.clone();
            std::thread::Builder::new().spawn(move || remove_logs_beside(&path, &id)).ok()
        });
        Output { path: self.path.clone(), file: OutputFile::Named(file) }
    }

    /// Ends the run, and returns the named log if no process has taken it.
    pub fn finish(&self) -> Option<Output> {
        let Named { file, cleaner, .. } = std::mem::take(&mut *self.lock());
        let _ = cleaner.map(JoinHandle::join);
        file.map(|file| Output { path: self.path.clone(), file: OutputFile::Named(file) })
    }

    fn lock(&self) -> MutexGuard<'_, Named> {
        self.named.lock().expect("nothing panics with the lock")
    }
}

impl Output {
    pub fn write<R>(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<R>) -> Result<R> {
        let result = match &mut self.file {
            OutputFile::Named(file) => write(file),
            OutputFile::Closed(file) => write(file),
            &mut OutputFile::Planned { pid, number } => match self.create(pid, number) {
                Ok(file) => {
                    self.file = OutputFile::Closed(file);
                    return self.write(write);
                }
                Err(error) => Err(error),
            },
        };
        result.with_context(|| cannot_write(&self.path))
    }

    /// A pid comes again after `exec`, and when pids wrap around.
    fn create(&mut self, pid: u32, number: u64) -> io::Result<ClosedLogFile> {
        let is_taken =
            LogFile::path_beside(&self.path, &pid.to_string()).symlink_metadata().is_ok();
        let tag = if is_taken { format!("{pid}-{number}") } else { pid.to_string() };
        let file;
        (self.path, file) = LogFile::create_beside(&self.path, &tag);
        file?.close()
    }

    pub fn into_path(self) -> PathBuf {
        self.path
    }
}

/// Removes the other logs of the run `id`. A copy that the user has made has the same note, so a
/// file must also have the name that it was written under.
fn remove_logs_beside(named: &Path, id: &str) {
    let directory = named.parent().filter(|it| *it != "").unwrap_or(".".as_ref());
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let path = named.with_file_name(entry.file_name());
        let untagged =
            if named.extension().is_some() { path.with_extension("") } else { path.clone() };
        let Some(tag) = untagged.extension().and_then(|it| it.to_str()) else { continue };
        let pid = tag.split('-').next().and_then(|pid| pid.parse().ok());
        if pid.is_some()
            && path == LogFile::path_beside(named, tag)
            && entry.file_type().is_ok_and(|it| it.is_file())
            && run_and_pid(&path).is_some_and(|found| found.0 == id && Some(found.1) == pid)
        {
            // A log that stays has another id, so no command mixes it in.
            let _ = fs::remove_file(path);
        }
    }
}

/// The run and the process that the log at `path` is of.
fn run_and_pid(path: &Path) -> Option<(String, u32)> {
    let (mut head, mut process) = (Vec::new(), None);
    File::open(path).ok()?.take(HEAD_SIZE).read_to_end(&mut head).ok()?;
    let mut rest = head.get(Header::SIZE..)?;
    let next = || Record::decode(rest).ok().inspect(|record| rest = &rest[record.size()..]);
    std::iter::from_fn(next).find_map(|record| match record {
        Record::Pid { pid } => process.replace(pid).and(None),
        Record::TypedEvent { event_type: Note::EVENT_TYPE, payload, .. } => {
            match Note::parse(payload) {
                Ok(Note::Run(id)) => Some((id.to_owned(), process?)),
                _ => None,
            }
        }
        _ => None,
    })
}
