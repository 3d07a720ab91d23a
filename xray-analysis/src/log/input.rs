//! The bytes of a file, mapped where they can be.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use crate::Error;

/// A smaller file is quicker to read than to map, and a process can have only so many mappings.
const SMALLEST_MAPPED: u64 = 32 << 10;

/// The bytes of a log or a map, with a name for messages. Clones share the bytes.
///
/// It holds no file descriptor. Using a mapped file that has been shortened raises `SIGBUS`.
#[derive(Clone, Debug)]
pub struct Input {
    name: String,
    path: Option<PathBuf>,
    file: Arc<Bytes>,
    range: Range<usize>,
}

#[derive(Debug)]
enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Input {
    /// Maps the file at `path`, or reads all of it if it is small or a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let name = path.display().to_string();
        match Bytes::open(path) {
            Ok(bytes) => Ok(Self { path: Some(path.to_owned()), ..Self::new(name, bytes) }),
            Err(source) => Err(Error::Read { file: name, source }),
        }
    }

    /// The same for standard input, which has no path.
    pub fn standard_input() -> Result<Self, Error> {
        Ok(Self { path: None, ..Self::open("/dev/stdin")? })
    }

    /// Takes bytes that are already in memory.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(name.into(), Bytes::Owned(bytes.into()))
    }

    fn new(name: String, bytes: Bytes) -> Self {
        Self { name, path: None, range: 0..bytes.len(), file: Arc::new(bytes) }
    }

    /// The path or name that it was made with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path that it was opened by.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether it shows the changes that are made to its file.
    pub fn is_mapped(&self) -> bool {
        matches!(*self.file, Bytes::Mapped(_))
    }

    /// Keeps the bytes before `offset`, and returns the rest under a name that says where they are.
    pub(super) fn split_off(&mut self, offset: usize) -> Self {
        let place = |start| format!(" (from byte {start})");
        let file_name = self.name.strip_suffix(&place(self.range.start)).unwrap_or(&self.name);
        let start = self.range.start + offset;
        let name = file_name.to_owned() + &place(start);
        let range = start..std::mem::replace(&mut self.range.end, start);
        Self { name, range, ..self.clone() }
    }
}

impl Bytes {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
            // SAFETY: the mapping is read-only, and is sound while nobody rewrites or shortens the
            // file. No lock can ensure that, so the manual asks it. Our own writers append, and put a
            // new file in the place of an old one wherever they can.
            return unsafe { Mmap::map(&file) }.map(Self::Mapped);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Owned(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.file[self.range.clone()]
    }
}
