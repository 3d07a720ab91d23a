//! The bytes of a file, mapped where they can be.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

use crate::Error;

/// The bytes of a log or a map, with a name for messages.
#[derive(Debug)]
pub struct Input {
    name: String,
    bytes: Bytes,
}

#[derive(Debug)]
enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Input {
    /// Maps the file at `path`, or reads all of it if it is a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        match Bytes::open(path.as_ref()) {
            Ok(bytes) => Ok(Self { name, bytes }),
            Err(source) => Err(Error::Read { file: name, source }),
        }
    }

    /// Takes bytes that are already in memory.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: Bytes::Owned(bytes.into()) }
    }

    /// The path or name that it was made with.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Bytes {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if file.metadata()?.is_file() {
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

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(map) => map,
            Bytes::Owned(bytes) => bytes,
        }
    }
}
