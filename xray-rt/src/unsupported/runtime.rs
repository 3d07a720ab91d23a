//! The runtime where there are no sleds: nothing starts.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use xray_fmt::Filter;

use crate::api::Choice;
use crate::{Error, Function, Handlers, PatchingStatus, Summary, Triggers};

/// Declares functions that fail, whatever they are given.
macro_rules! unsupported {
    ($(fn $name:ident($($type:ty),*) -> $output:ty;)*) => {$(
        pub fn $name($(_: $type),*) -> Result<$output, Error> {
            Err(Error::Unsupported)
        }
    )*};
}

unsupported! {
    fn set_patched(Choice<'_>, bool) -> usize;
    fn functions() -> Vec<Function>;
    fn change_handlers(impl FnOnce(&mut Handlers)) -> ();
    fn listen() -> ();
    fn save(&Path, &[u8]) -> ();
}

/// Any will do, since no recorder starts.
pub const LEAST_MEMORY: usize = 1;

pub fn patching_status() -> PatchingStatus {
    PatchingStatus::NotInitialized
}

pub fn variable(_: &str) -> Option<OsString> {
    None
}

pub fn warn(_: impl Display) {}

pub enum Stream {}

impl Stream {
    unsupported! {
        fn start(PathBuf, Option<u64>, &Filter) -> Self;
    }

    pub fn patch(&self) -> Result<(), Error> {
        match *self {}
    }

    pub fn finish(self) -> Result<Summary, Error> {
        match self {}
    }
}

pub enum Flight {}

impl Flight {
    unsupported! {
        fn start(Option<usize>, Option<&Triggers>, &Filter) -> Self;
    }

    pub fn patch(&self) -> Result<(), Error> {
        match *self {}
    }

    pub fn snapshot(&self, _: &Path) -> Result<Summary, Error> {
        match *self {}
    }

    pub fn snapshot_to(&self, _: &mut dyn Write) -> Result<Summary, Error> {
        match *self {}
    }

    pub fn trigger(&self, _: &str) -> Result<Option<PathBuf>, Error> {
        match *self {}
    }

    pub fn finish(self) -> Result<(), Error> {
        match self {}
    }
}
