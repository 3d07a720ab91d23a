//! Stand-ins for the layers that need sleds. Where there are none, nothing starts.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::config::{
    Choice, FlightSettings, Function, Handlers, PatchingStatus, StreamSettings, Summary,
};
use crate::error::Error;

/// Declares functions that fail, whatever they are given.
macro_rules! unsupported {
    ($(fn $name:ident $parameters:tt -> $output:ty;)*) => {$(
        pub fn $name $parameters -> Result<$output, Error> {
            Err(Error::Unsupported)
        }
    )*};
}

pub mod os {
    pub fn variable(_: &str) -> Option<std::ffi::OsString> {
        None
    }

    pub fn warn(_: impl std::fmt::Display) {}
}

pub mod control {
    use super::*;

    unsupported! {
        fn set_patched(_: Choice<'_>, _: bool) -> usize;
        fn functions() -> Vec<Function>;
        fn change_handlers(_: impl FnOnce(&mut Handlers)) -> ();
    }

    pub fn patching_status() -> PatchingStatus {
        PatchingStatus::NotInitialized
    }
}

pub mod recorders {
    use super::*;

    pub struct Destination;

    impl Destination {
        pub fn for_stream(_: Option<PathBuf>, unique: PathBuf) -> PathBuf {
            unique
        }

        pub fn for_flight(_: Option<PathBuf>, _: PathBuf) -> Self {
            Self
        }

        pub fn exactly(_: PathBuf) -> Self {
            Self
        }

        unsupported! {
            fn save(&self, _: &[u8], _: bool) -> ();
        }
    }

    pub enum Stream {}

    impl Stream {
        unsupported! {
            fn start(_: PathBuf, _: &StreamSettings) -> Self;
            fn patch(&self) -> ();
            fn finish(self) -> Summary;
        }
    }

    pub enum Flight {}

    impl Flight {
        pub const LEAST_MEMORY: usize = 1;

        unsupported! {
            fn start(_: &FlightSettings) -> Self;
            fn patch(&self) -> ();
            fn snapshot(&self, _: &Path) -> Summary;
            fn snapshot_to(&self, _: &mut dyn Write) -> Summary;
            fn trigger(&self, _: &str) -> Option<PathBuf>;
            fn finish(self) -> ();
        }
    }
}

pub mod listener {
    use super::*;

    unsupported! {
        fn listen() -> ();
    }
}

pub mod lifecycle {
    pub fn keep_linked() {}
}
