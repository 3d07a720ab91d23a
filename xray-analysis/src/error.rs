//! Why a log was not read or a report was not made.

use std::io;

use xray_fmt::{NoMatch, NoteError};

/// Why a log was not read or a report was not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// A file cannot be read.
    #[error("cannot read `{file}`")]
    Read { file: String, source: io::Error },
    /// The folder of a log that `xray record` wrote cannot be listed.
    #[error("cannot look for the other logs of the run in `{folder}`")]
    FolderOfRun { folder: String, source: io::Error },
    /// A file is not in any format of log.
    #[error("`{file}` is not an XRay log: {reason}")]
    NotALog { file: String, reason: String },
    /// A log's notes are of a later version.
    #[error("cannot read `{file}`")]
    Notes { file: String, source: NoteError },
    /// The logs have more functions than [`crate::MAX_FUNCTIONS`].
    #[error(
        "`{file}` has more than {limit} functions, the most that xray reads; it may be damaged",
        limit = crate::MAX_FUNCTIONS
    )]
    TooManyFunctions { file: String },
    /// A thread's calls nest deeper than [`crate::MAX_DEPTH`].
    #[error(
        "calls on thread {thread} nest more than {limit} deep, the most that xray reads; \
         choose other threads with --thread",
        limit = crate::MAX_DEPTH
    )]
    TooDeep { thread: u32 },
    /// A log has no FDR records to list.
    #[error("`{file}` is not an FDR log; `xray convert -f yaml` lists the records of any log")]
    NotFdr { file: String },
    /// A file is not an instrumentation map.
    #[error("`{file}` is not an instrumentation map: {reason}")]
    NotAMap { file: String, reason: String },
    /// A filter's pattern matches no function.
    #[error(transparent)]
    NoSuchFunction(#[from] NoMatch),
    /// A filter's pattern matches no thread.
    #[error("no thread in the log has the id or name `{pattern}`; `xray info` lists them")]
    NoSuchThread { pattern: String },
    /// A filter has a wall-clock time, and the log has none.
    #[error("the log is not tied to the wall clock; give a time after its start, such as 1.5s")]
    NoWallClock,
    /// A report needs the threads' samples of their use of the CPU, and the log has none.
    #[error(
        "the log does not say when its threads were on a CPU: it is from clang's runtime or an \
         earlier xray-rt, or the system refused to measure that; record it again with this \
         version of xray-rt, or ask for wall time"
    )]
    NoCpuTimes,
    /// A filter's window ends before it begins.
    #[error("the time window ends before it begins")]
    EmptyWindow,
    /// A folder has files, and not the one that marks a folder of `xray watch`.
    #[error("`{file}` is neither empty nor a folder of `xray watch`")]
    NotAFolder { file: String },
    /// A folder is of another version.
    #[error(
        "`{file}` has version {version} of the format, which this xray does not know; upgrade xray"
    )]
    FolderVersion { file: String, version: String },
    /// A folder has a writer already.
    #[error("another `xray watch` writes to `{file}`; choose another folder, and read both as one")]
    FolderInUse { file: String },
    /// A folder cannot be written.
    #[error("cannot write to the folder `{file}`")]
    WriteFolder { file: String, source: io::Error },
    /// A folder has no interval.
    #[error("`{file}` has no interval yet; `xray watch` writes each one when it ends")]
    EmptyFolder { file: String },
    /// No interval is in the time that was asked for.
    #[error("no interval is in that time; the first begins at {from}, and the last ends at {to}")]
    NoInterval { from: String, to: String },
    /// Intervals were merged each time that they were read.
    #[error("the folder kept changing while it was read; try again, or choose a later --from")]
    FolderChanges,
    /// A filter needs single calls, and there are only sums.
    #[error(
        "a folder's sums cannot be limited by {flag}; that works on its kept calls, with \
         `xray slowest` or `xray replay`"
    )]
    NotInSums { flag: &'static str },
    /// A step divides a log into too many windows.
    #[error("that divides the log into more than {limit} windows; give --every a longer time")]
    TooManyWindows { limit: u64 },
    /// The output failed.
    #[error("cannot write the output")]
    Write(#[from] io::Error),
}
