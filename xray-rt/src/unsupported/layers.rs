//! Stand-ins for the layers that need sleds. Where there are none, nothing starts.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::config::{
    Choice, FlightSettings, Function, Handlers, PatchingStatus, StreamSettings, Summary,
};
use crate::error::Error;

/// Declares functions that fail, whatever they are given.
macro_rules! unsupported {
    ($(fn $name:ident($([$($this:tt)*])? $($type:ty),*) -> $output:ty;)*) => {$(
        pub fn $name($($($this)*,)? $(_: $type),*) -> Result<$output, Error> {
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
        fn set_patched(Choice<'_>, bool) -> usize;
        fn functions() -> Vec<Function>;
        fn change_handlers(impl FnOnce(&mut Handlers)) -> ();
    }

    pub fn patching_status() -> PatchingStatus {
        PatchingStatus::NotInitialized
    }
}

pub mod recorders {
    use super::*;

    unsupported! {
        fn save(&Path, &[u8]) -> ();
    }

    pub enum Stream {}

    impl Stream {
        unsupported! {
            fn start(PathBuf, &StreamSettings) -> Self;
            fn patch([&self]) -> ();
            fn finish([self]) -> Summary;
        }
    }

    pub enum Flight {}

    impl Flight {
        pub const LEAST_MEMORY: usize = 1;

        unsupported! {
            fn start(&FlightSettings) -> Self;
            fn patch([&self]) -> ();
            fn snapshot([&self] &Path) -> Summary;
            fn snapshot_to([&self] &mut dyn Write) -> Summary;
            fn trigger([&self] &str) -> Option<PathBuf>;
            fn finish([self]) -> ();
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
