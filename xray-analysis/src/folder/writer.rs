//! Adds intervals to a folder, and keeps it within its size limit.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use super::files::{self, KEPT, Listing, SumsName};
use super::ladder::next_merge;
use crate::Error;
use crate::sums::{Interval, KeptLog, Merger};

/// An interval has this name until it is whole.
const INCOMPLETE: &str = "incomplete";
/// A file takes whole blocks, and an entry in its directory.
const BLOCK_BYTES: u64 = 4096;
const ENTRY_BYTES: u64 = 128;

/// The one writer of a folder.
#[derive(Debug)]
pub struct FolderWriter {
    path: PathBuf,
    max_size: u64,
    /// Is locked for as long as this lives.
    _mark: File,
    /// `None` at first, and after a failure: the folder is then listed and tidied.
    stored: Option<Vec<Stored>>,
}

#[derive(Debug)]
struct Stored {
    name: SumsName,
    /// On the disk, with its kept logs.
    bytes: u64,
}

impl FolderWriter {
    /// The least size limit.
    pub const LEAST_MAX_SIZE: u64 = 1 << 20;

    /// Makes the folder, or goes on with the one that is there.
    pub fn open(path: &Path, max_size: u64) -> Result<Self, Error> {
        let failed = |source| Error::WriteFolder { file: path.display().to_string(), source };
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(failed)?;
        Listing::of(path)?;
        let mark = create(&files::mark(path)).map_err(failed)?;
        mark.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::FolderInUse { file: path.display().to_string() },
            TryLockError::Error(source) => failed(source),
        })?;
        builder.create(path.join(KEPT)).map_err(failed)?;
        Ok(Self { path: path.to_owned(), max_size, _mark: mark, stored: None })
    }

    /// Adds `interval`, after making room for it, and gives its kept calls the names of their files.
    /// After an error the folder lacks the interval, and is otherwise whole.
    pub fn add(&mut self, interval: &mut Interval) -> Result<(), Error> {
        let file = self.path.display().to_string();
        let mut stored = match self.stored.take() {
            Some(stored) => stored,
            None => self
                .tidy(Listing::of(&self.path)?)
                .map_err(|source| Error::WriteFolder { file: file.clone(), source })?,
        };
        self.add_to(&mut stored, interval).map_err(|source| Error::WriteFolder { file, source })?;
        self.stored = Some(stored);
        Ok(())
    }

    fn add_to(&self, stored: &mut Vec<Stored>, interval: &mut Interval) -> io::Result<()> {
        let number = stored.last().map_or(1, |last| last.name.numbers.end() + 1);
        let logs = self.name_kept_calls(interval, number);
        let mut sums = interval.clone();
        sums.kept.iter_mut().for_each(|call| call.log = Vec::new());
        let sums = files::encode(&sums)?;
        let logs_bytes: u64 =
            logs.iter().map(|&it| on_disk(interval.kept[it].log.len() as u64)).sum();
        let bytes = on_disk(sums.len() as u64) + logs_bytes;
        // The rest is for the directories, and for a merged interval beside its parts.
        let Some(room) = (self.max_size - self.max_size / 16).checked_sub(bytes) else {
            let error = "one interval takes more than the size limit; raise --max-size";
            return Err(io::Error::new(ErrorKind::QuotaExceeded, error));
        };
        while stored.iter().map(|it| it.bytes).sum::<u64>() > room {
            match next_merge(&Vec::from_iter(stored.iter().map(|it| it.name.start))) {
                Some(parts) => self.merge(stored, parts)?,
                None => self.remove(&stored.remove(0).name)?,
            }
        }
        for call in logs.into_iter().map(|index| &interval.kept[index]) {
            create(&self.path.join(call.file()))?.write_all(&call.log)?;
        }
        let name = SumsName::of(interval, number..=number);
        self.commit(&name, &sums)?;
        stored.push(Stored { name, bytes });
        Ok(())
    }

    /// Returns the indexes of the calls whose logs are to be written. A call that has two places
    /// has one log, and the logs of one interval get at most a quarter of the folder.
    fn name_kept_calls(&self, interval: &mut Interval, number: u64) -> Vec<usize> {
        let (mut room, before) = (self.max_size / 4, interval.kept.len());
        interval.kept.sort_by_key(|call| std::cmp::Reverse(call.excess));
        interval.kept.retain(|call| {
            room.checked_sub(on_disk(call.log.len() as u64)).map(|left| room = left).is_some()
        });
        if interval.kept.len() < before {
            interval.remark(
                "the size limit left no room for some of the worst calls; raise --max-size",
            );
        }
        let mut logs = Vec::<usize>::new();
        for index in 0..interval.kept.len() {
            let identity =
                |call: &KeptLog| (call.start, call.duration, call.roots.first().copied());
            let is_same =
                |&other: &usize| identity(&interval.kept[other]) == identity(&interval.kept[index]);
            let log = logs.iter().position(is_same).unwrap_or(logs.len());
            logs.extend((log == logs.len()).then_some(index));
            (interval.kept[index].interval, interval.kept[index].number) = (number, log as u32);
        }
        logs
    }

    fn merge(&self, stored: &mut Vec<Stored>, parts: Range<usize>) -> io::Result<()> {
        let (mut merger, mut logs) = (Merger::default(), BTreeMap::new());
        for Stored { name, .. } in &stored[parts.clone()] {
            let part = read_or_explain(name, &self.path)?;
            logs.extend(part.kept.iter().map(|call| (call.file(), false)));
            merger.add(part);
            merger.keep_the_worst();
        }
        let whole = merger.finish();
        logs.extend(whole.kept.iter().map(|call| (call.file(), true)));
        let numbers =
            *stored[parts.start].name.numbers.start()..=*stored[parts.end - 1].name.numbers.end();
        let (name, sums) = (SumsName::of(&whole, numbers), files::encode(&whole)?);
        self.commit(&name, &sums)?;
        let mut bytes = on_disk(sums.len() as u64);
        for (path, is_kept) in
            logs.into_iter().map(|(file, is_kept)| (self.path.join(file), is_kept))
        {
            match is_kept {
                true => bytes += fs::metadata(path).map_or(0, |it| on_disk(it.len())),
                false => remove_file(&path)?,
            }
        }
        let mut parts = stored.splice(parts, [Stored { name, bytes }]);
        parts.try_for_each(|part| remove_file(&part.name.path(&self.path)))
    }

    fn remove(&self, name: &SumsName) -> io::Result<()> {
        let kept = read_or_explain(name, &self.path)?.kept;
        remove_file(&name.path(&self.path))?;
        kept.iter().try_for_each(|call| remove_file(&self.path.join(call.file())))
    }

    /// The file is on the disk before anything that it replaces is removed.
    fn commit(&self, name: &SumsName, sums: &[u8]) -> io::Result<()> {
        let incomplete = self.path.join(INCOMPLETE);
        let mut file = create(&incomplete)?;
        file.write_all(sums)?;
        file.sync_data()?;
        fs::rename(incomplete, name.path(&self.path))?;
        if name.numbers.start() < name.numbers.end() {
            File::open(&self.path)?.sync_all()
        } else {
            Ok(())
        }
    }

    /// Removes what an interrupted writer has left, and measures the rest.
    fn tidy(&self, Listing { intervals, replaced }: Listing) -> io::Result<Vec<Stored>> {
        let mut stored = Vec::new();
        for name in intervals {
            stored
                .push(Stored { bytes: on_disk(fs::metadata(name.path(&self.path))?.len()), name });
        }
        let owner = |stored: &[Stored], number: u64| {
            let index = stored.partition_point(|it| *it.name.numbers.end() < number);
            stored.get(index).filter(|it| it.name.numbers.contains(&number)).map(|_| index)
        };
        // An interrupted merge may have left logs that the merged interval has no place for.
        let mut merged = Vec::<(RangeInclusive<u64>, Vec<String>)>::new();
        for index in replaced.iter().filter_map(|part| owner(&stored, *part.numbers.start())) {
            let name = &stored[index].name;
            if merged.last().is_none_or(|(numbers, _)| *numbers != name.numbers) {
                let kept = read_or_explain(name, &self.path)?.kept;
                merged.push((name.numbers.clone(), kept.iter().map(KeptLog::file).collect()));
            }
        }
        for entry in fs::read_dir(self.path.join(KEPT))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(number) = files::interval_of_kept(&name) else { continue };
            let is_left_out = |(numbers, kept): &(RangeInclusive<u64>, Vec<String>)| {
                numbers.contains(&number) && !kept.contains(&format!("{KEPT}/{name}"))
            };
            match owner(&stored, number).filter(|_| !merged.iter().any(is_left_out)) {
                Some(index) => stored[index].bytes += on_disk(entry.metadata()?.len()),
                None => remove_file(&entry.path())?,
            }
        }
        replaced.iter().try_for_each(|part| remove_file(&part.path(&self.path)))?;
        remove_file(&self.path.join(INCOMPLETE))?;
        Ok(stored)
    }
}

/// A file that is damaged or gone gives an interval that says so, or the folder could never shrink.
fn read_or_explain(name: &SumsName, folder: &Path) -> io::Result<Interval> {
    files::read(&name.path(folder)).or_else(|error| {
        if error.raw_os_error().is_some() && error.kind() != ErrorKind::NotFound {
            return Err(error);
        }
        let mut interval = Interval { start: name.start, end: name.end, ..Interval::default() };
        interval.remark("an interval's file was damaged or removed, and its calls are missing");
        Ok(interval)
    })
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES) + ENTRY_BYTES
}

/// Only the owner can read it, since logs have the program's arguments and events.
fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
