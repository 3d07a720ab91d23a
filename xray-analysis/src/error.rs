//! Why a log was not read or a report was not made.

use std::io;

use xray_fmt::NoteError;

/// Why a log was not read or a report was not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// A file cannot be read.
    #[error("cannot read `{file}`")]
    Read { file: String, source: io::Error },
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
    /// The output failed.
    #[error(transparent)]
    Write(#[from] io::Error),
}
