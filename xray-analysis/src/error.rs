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
    /// The output failed.
    #[error("cannot write the output")]
    Write(#[from] io::Error),
}
