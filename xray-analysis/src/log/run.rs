//! Finds all the logs of a run. `xray record -o STEM.EXT` gives that name to the log of one process,
//! and `STEM.*.EXT` to those of the others. Each has a note with the run's id.

use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use foldhash::{HashMap, HashSet};
use xray_fmt::Note;

use super::input::Input;
use super::scan_fdr;
use crate::Error;

/// Tells one log of one run from every other, whatever its file is called.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Member {
    run: String,
    pid: u32,
    /// A process that calls `exec` has two logs.
    start: u64,
}

impl Member {
    /// `None` unless `xray record` wrote the log.
    pub(super) fn of(input: &Input) -> Option<Self> {
        let (pid, mut notes) = scan_fdr::opening_notes(input)?;
        let Ok(Note::Log { start, .. }) = notes.next()? else { return None };
        let run =
            notes.find_map(|note| if let Ok(Note::Run(id)) = note { Some(id) } else { None })?;
        Some(Self { run: run.to_owned(), pid, start: start.ticks })
    }
}

impl Input {
    /// `logs`, each followed by the other logs of its run if it is the one that `xray record` was
    /// told to write. A log of a run comes only once, however often it is named or copied.
    pub fn whole_runs(logs: impl IntoIterator<Item = Self>) -> Result<Vec<Self>, Error> {
        let (mut inputs, mut taken, mut folders) =
            (Vec::new(), HashSet::default(), Folders::default());
        for log in logs {
            let Some(member) = Member::of(&log) else {
                inputs.push(log);
                continue;
            };
            let others = log.path().map(|path| folders.rest_of_run(path, &member)).transpose()?;
            for (member, log) in [(member, log)].into_iter().chain(others.into_iter().flatten()) {
                if taken.insert(member) {
                    inputs.push(log);
                }
            }
        }
        Ok(inputs)
    }
}

/// A glob can name thousands of logs in one folder, which is listed only once.
#[derive(Default)]
struct Folders(HashMap<PathBuf, Folder>);

impl Folders {
    /// The other logs of the run of `member`, if that is its named log. Where `path` is a link, they
    /// can be beside its target.
    fn rest_of_run(&mut self, path: &Path, member: &Member) -> Result<Vec<(Member, Input)>, Error> {
        let target = path.is_symlink().then(|| fs::canonicalize(path).ok()).flatten();
        let mut others = Vec::new();
        for path in [path].into_iter().chain(target.as_deref()).filter(|path| path.is_file()) {
            let folder = match self.0.entry(path.with_file_name("")) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let folder = Folder::list(entry.key())?;
                    entry.insert(folder)
                }
            };
            others.extend(open_logs_of(&member.run, folder.named_after(path))?);
            if others.is_empty() && named_log(path, member.pid).is_none() {
                others = open_logs_of(&member.run, folder.left_behind_by(member))?;
            }
        }
        Ok(others)
    }
}

fn open_logs_of(run: &str, paths: Vec<PathBuf>) -> Result<Vec<(Member, Input)>, Error> {
    let mut logs = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        let log = Input::open(path)?;
        logs.extend(
            Member::of(&log).filter(|member| member.run == run).map(|member| (member, log)),
        );
    }
    Ok(logs)
}

/// `STEM.EXT`, if `path` is `STEM.PID.EXT` or `STEM.PID-N.EXT`, with or without an extension.
fn named_log(path: &Path, pid: u32) -> Option<PathBuf> {
    let mut parts = Vec::from_iter(path.file_name()?.to_str()?.split('.'));
    let is_tag = |part: &&str| part.split('-').next().is_some_and(|it| it.parse() == Ok(pid));
    parts.remove(parts.iter().rposition(is_tag).filter(|&place| place > 0)?);
    Some(path.with_file_name(parts.join(".")))
}

struct Folder {
    path: PathBuf,
    /// Sorted.
    names: Vec<OsString>,
    /// By run, the logs that have their pid in their name, each after its named log's path.
    tagged: Option<HashMap<String, Vec<(PathBuf, PathBuf)>>>,
}

impl Folder {
    fn list(path: &Path) -> Result<Self, Error> {
        let listed = Path::new(".").join(path);
        let list = || fs::read_dir(&listed)?.map(|entry| Ok(entry?.file_name())).collect();
        let names: io::Result<Vec<_>> = list();
        let mut names = names.map_err(|source| Error::FolderOfRun {
            folder: listed.display().to_string(),
            source,
        })?;
        names.sort_unstable();
        Ok(Self { path: path.to_owned(), names, tagged: None })
    }

    /// The files `STEM.*.EXT`, if `log` is `STEM.EXT`.
    fn named_after(&self, log: &Path) -> Vec<PathBuf> {
        let mut start = log.file_stem().unwrap_or_default().to_owned();
        start.push(".");
        let later = self.names[self.names.partition_point(|name| *name < start)..].iter();
        let names =
            later.take_while(|name| name.as_encoded_bytes().starts_with(start.as_encoded_bytes()));
        let has_extension =
            |path: &PathBuf| log.extension().is_none_or(|it| path.extension() == Some(it));
        names
            .map(|name| self.path.join(name))
            .filter(|path| path != log && has_extension(path))
            .collect()
    }

    /// The other logs of a run whose named log has been renamed, as by `mv run.xray before.xray`.
    /// If another of its logs has the name that they go by, `member` is not the named one.
    fn left_behind_by(&mut self, member: &Member) -> Vec<PathBuf> {
        let member_at = |path: &Path| Member::of(&path.is_file().then(|| Input::open(path).ok())??);
        let tagged = self.tagged.get_or_insert_with(|| {
            let has_number = |name: &&OsString| {
                name.as_encoded_bytes().windows(2).any(|it| matches!(it, [b'.', b'0'..=b'9']))
            };
            let mut tagged = HashMap::<_, Vec<_>>::default();
            for path in self.names.iter().filter(has_number).map(|name| self.path.join(name)) {
                if let Some(Member { run, pid, .. }) = member_at(&path)
                    && let Some(named) = named_log(&path, pid)
                {
                    tagged.entry(run).or_default().push((named, path));
                }
            }
            tagged
        });
        let logs = tagged.get(&member.run).map_or(&[][..], Vec::as_slice);
        let named = logs.first().and_then(|(named, _)| member_at(named));
        if named.is_some_and(|named| named.run == member.run && named != *member) {
            return Vec::new();
        }
        logs.iter().map(|(_, path)| path.clone()).collect()
    }
}
