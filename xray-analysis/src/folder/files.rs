//! The names of a folder's files, and the encoding of an interval.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use prost::Message;

use crate::Error;
use crate::sums::Interval;

/// An empty file, whose name is this and the version of the format, marks a folder.
const MARK: &str = "xray-folder-";
const VERSION: &str = "1";
pub(super) const KEPT: &str = "kept";
pub(super) const NANOS_PER_MILLI: u64 = 1_000_000;
/// No interval that is larger than this when unpacked is read.
const MOST_BYTES: u64 = 256 << 20;

/// The name of an interval's file: `START-END.FIRST-LAST.sums`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SumsName {
    /// In nanoseconds since 1970. The name has milliseconds.
    pub(super) start: u64,
    pub(super) end: u64,
    /// Intervals are numbered as they are written. A merged one has the numbers of all its parts.
    pub(super) numbers: RangeInclusive<u64>,
}

impl SumsName {
    pub(super) fn of(interval: &Interval, numbers: RangeInclusive<u64>) -> Self {
        let [start, end] = [interval.start, interval.end].map(|it| it - it % NANOS_PER_MILLI);
        Self { start, end, numbers }
    }

    fn parse(name: &str) -> Option<Self> {
        let (times, numbers) = name.strip_suffix(".sums")?.split_once('.')?;
        let ((start, end), (first, last)) = (pair(times)?, pair(numbers)?);
        let [start, end] = [start, end].map(|millis| millis.checked_mul(NANOS_PER_MILLI));
        let parsed = Self { start: start?, end: end?, numbers: first..=last };
        (first <= last && last < u64::MAX / 2 && parsed.text() == name).then_some(parsed)
    }

    fn text(&self) -> String {
        let [start, end] = [self.start, self.end].map(|nanos| nanos / NANOS_PER_MILLI);
        format!("{start}-{end}.{}-{}.sums", self.numbers.start(), self.numbers.end())
    }

    pub(super) fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.text())
    }
}

fn pair(text: &str) -> Option<(u64, u64)> {
    let (first, second) = text.split_once('-')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}

/// The number of the interval that the kept log of this name came with.
pub(super) fn interval_of_kept(name: &str) -> Option<u64> {
    Some(pair(name.strip_suffix(".xray")?)?.0)
}

pub(super) fn mark(folder: &Path) -> PathBuf {
    folder.join(format!("{MARK}{VERSION}"))
}

/// The intervals in a folder.
#[derive(Default)]
pub(super) struct Listing {
    /// By their numbers.
    pub(super) intervals: Vec<SumsName>,
    /// The parts of a merged interval, which a writer has yet to remove.
    pub(super) replaced: Vec<SumsName>,
}

impl Listing {
    /// An empty folder has no interval. Any other must have the mark.
    pub(super) fn of(folder: &Path) -> Result<Self, Error> {
        let file = folder.display().to_string();
        let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect();
        let names: io::Result<Vec<_>> = list();
        let names = names.map_err(|source| Error::Read { file: file.clone(), source })?;
        let texts = names.iter().filter_map(|name| name.to_str());
        match texts.clone().find_map(|name| name.strip_prefix(MARK)) {
            Some(VERSION) => {}
            Some(version) => return Err(Error::FolderVersion { file, version: version.into() }),
            None if names.iter().all(|name| name == "lost+found") => {}
            None => return Err(Error::NotAFolder { file }),
        }
        let mut all = Vec::from_iter(texts.filter_map(SumsName::parse));
        all.sort_by_key(|name| (*name.numbers.start(), !name.numbers.end()));
        let mut listing = Self::default();
        for name in all {
            match listing.intervals.last() {
                Some(whole) if whole.numbers.contains(name.numbers.end()) => {
                    listing.replaced.push(name)
                }
                _ => listing.intervals.push(name),
            }
        }
        Ok(listing)
    }
}

/// Protobuf in Snappy's framing, which has checksums.
pub(super) fn encode(interval: &Interval) -> io::Result<Vec<u8>> {
    let mut packer = snap::write::FrameEncoder::new(Vec::new());
    packer.write_all(&interval.encode_to_vec())?;
    packer.into_inner().map_err(|error| error.into_error())
}

pub(super) fn read(path: &Path) -> io::Result<Interval> {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    File::open(path)?.take(MOST_BYTES).read_to_end(&mut packed)?;
    snap::read::FrameDecoder::new(&*packed).take(MOST_BYTES).read_to_end(&mut bytes)?;
    let interval = Interval::decode(&*bytes)?;
    match interval.end > 0 && interval.is_sound() {
        true => Ok(interval),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, "its parts do not fit together")),
    }
}
