//! Why tracing could not start or a log could not be written.

use std::fmt;
use std::io;
use std::path::PathBuf;

use xray_fmt::{FunctionId, NoMatch};

use crate::config::State;

/// An error of the tracer. The traced program can always carry on.
///
/// ```
/// use xray_rt::{Error, Recorder};
///
/// let error = Recorder::flight().memory(1_000).start().unwrap_err();
/// assert!(matches!(error, Error::Limit { least: 524_288, found: 1_000, .. }));
/// eprintln!("running untraced: {error}");
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This build has no sleds.
    #[error(
        "tracing is not supported here: it needs Linux on x86-64, outside Miri, and xray-rt without \
         its `compile-out` feature"
    )]
    Unsupported,
    /// The system refused to make the program's code writable.
    #[error(
        "cannot patch the sleds, because the system does not let this process change its own code \
         ({0}); lift the policy that forbids it, such as systemd's MemoryDenyWriteExecute, a \
         seccomp filter or SELinux's execmod and execmem"
    )]
    PatchingForbidden(io::Error),
    /// Something else has written over a sled.
    #[error(
        "cannot patch the sled at {address:#x}, because something else has changed it; remove any \
         breakpoint or uprobe there"
    )]
    SledChanged {
        /// Where the sled is in memory.
        address: usize,
    },
    /// A traced function is inlined from a Rust `dylib`, which has its own table.
    #[error(
        "cannot trace a function in {file}, because it is in a Rust dylib and is inlined outside \
         it; link that crate statically"
    )]
    SplitAcrossLibraries {
        /// The function's source file.
        file: &'static str,
    },
    /// One executable or library has this version of the crate twice, and so their sleds in one table.
    #[error(
        "cannot trace, because this version of xray-rt is linked twice; have all crates take it \
         from one source, as `cargo tree -d` shows"
    )]
    LinkedTwice,
    /// The table that `cargo xray` has linked in does not fit the program's sleds.
    #[error(
        "cannot trace, because the linker has not kept the table of sleds as `cargo xray` saw it; \
         link with lld, bfd or mold"
    )]
    StaleTable,
    /// The system refused something that recording needs.
    #[error("cannot {action} ({source}); {remedy}")]
    System {
        /// What was tried.
        action: &'static str,
        /// The system's answer.
        source: io::Error,
        /// What to change.
        remedy: &'static str,
    },
    /// A log could not be created or written.
    #[error(
        "cannot write the log {} ({source}); choose another path, in a writable directory with room",
        path.display()
    )]
    Log {
        /// The log's path.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// A setting or a count is outside the tracer's limits.
    #[error("{what} must be {}, but is {found}", range(*least, *most))]
    Limit {
        /// The setting or count.
        what: &'static str,
        /// Its least value.
        least: u64,
        /// Its greatest value.
        most: u64,
        /// The value that it has.
        found: u64,
    },
    /// The writer that was given a snapshot failed.
    #[error("cannot write the snapshot ({0})")]
    Writer(io::Error),
    /// A pattern matches no traced function.
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    /// No traced function has this id.
    #[error("no traced function has the id {0}; `xray_rt::functions` lists them")]
    NoSuchFunction(FunctionId),
    /// [`crate::Recorder::trigger`] was called on a recorder without triggers.
    #[error("this recorder has no triggers; give it some with `Recorder::flight().triggers(...)`")]
    NoTriggers,
    /// The directory of some triggers cannot be used.
    #[error("cannot put snapshots in {} ({source}); choose a directory that this user can write to", path.display())]
    Directory {
        /// Its path.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// Triggers have written all that they may.
    #[error(
        "no snapshot was taken, as those in {} already take {max_bytes} bytes; remove some, or \
         raise `Triggers::max_bytes`",
        directory.display()
    )]
    SnapshotsFull {
        /// Where they are.
        directory: PathBuf,
        /// Their limit.
        max_bytes: u64,
    },
    /// An option of a logging mode is wrong.
    #[error("the option {name:?} {problem}")]
    Option {
        /// Its name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// No logging mode is registered under a name.
    #[error("there is no logging mode {name:?}; the modes are {known}")]
    UnknownMode {
        /// That name.
        name: String,
        /// The names that there are.
        known: String,
    },
    /// A logging mode is registered under this name already.
    #[error("there is a logging mode {0:?} already; choose another name")]
    DuplicateMode(String),
    /// No logging mode is installed.
    #[error("no logging mode is installed; call `logging::select` or `logging::install` first")]
    NoMode,
    /// A step of the logging lifecycle is out of order.
    #[error("cannot {action} while logging is {found:?}; it must be {needed:?}")]
    WrongState {
        /// The step.
        action: &'static str,
        /// The state that it needs.
        needed: State,
        /// The state that there is.
        found: State,
    },
    /// A logging mode's own error.
    #[error(transparent)]
    Mode(Box<dyn std::error::Error + Send + Sync>),
    /// A snapshot was asked of a stream.
    #[error("a stream takes no snapshots; start `Recorder::flight()` beside it")]
    NotFlight,
    /// A recorder was used in a child of the process that started it.
    #[error("this recorder belongs to the parent process; start another after `fork`")]
    Forked,
}

#[cfg(has_sleds)]
impl Error {
    /// Fails with [`Error::Limit`] unless `found` is in `range`.
    pub(crate) fn check_limit(
        what: &'static str,
        found: u64,
        range: std::ops::RangeInclusive<u64>,
    ) -> Result<(), Self> {
        let (least, most) = (*range.start(), *range.end());
        range.contains(&found).then_some(()).ok_or(Self::Limit { what, least, most, found })
    }

    /// For `map_err`, to make an [`Error::System`].
    pub(crate) fn system<E: Into<io::Error>>(
        action: &'static str,
        remedy: &'static str,
    ) -> impl FnOnce(E) -> Self {
        move |source| Self::System { action, source: source.into(), remedy }
    }

    /// For `map_err`, to make an [`Error::Log`].
    pub(crate) fn log(path: &std::path::Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Log { path: path.to_owned(), source }
    }
}

fn range(least: u64, most: u64) -> String {
    if most == u64::MAX { format!("at least {least}") } else { format!("from {least} to {most}") }
}

/// The message, with its remedy, is what `unwrap` and a `main` that fails should show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
