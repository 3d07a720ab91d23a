//! The runtime where there are no sleds: nothing starts.

use std::path::{Path, PathBuf};

use crate::{Error, Summary};

pub fn patch() -> Result<(), Error> {
    Err(Error::Unsupported)
}

pub use patch as unpatch;

#[derive(Debug)]
pub enum Recorder {}

impl Recorder {
    pub fn stream(_: PathBuf, _: Option<u64>) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn flight(_: Option<usize>) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn snapshot(&self, _: &Path) -> Result<Summary, Error> {
        match *self {}
    }

    pub fn finish(&mut self) -> Result<Summary, Error> {
        match *self {}
    }
}
