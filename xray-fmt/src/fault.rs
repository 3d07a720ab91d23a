//! The ways in which the bytes of a log can be wrong.

/// What is wrong with some bytes of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There are fewer bytes than a header takes.
    #[error("the file is shorter than a log's 32-byte header")]
    NoHeader,
    /// The header is of no format that XRay has written.
    #[error("no known format has mode {mode} and version {version}")]
    #[expect(missing_docs, reason = "they are the fields of the header")]
    OtherFormat { version: u16, mode: u16 },
    /// The bytes end inside a record.
    #[error("the data ends inside a record")]
    CutRecord,
    /// The bytes end inside a payload of this size.
    #[error("the data ends inside an event of {0} bytes")]
    CutPayload(u32),
    /// A function record has an action that FDR does not define.
    #[error("a function record has the unknown action {0}")]
    UnknownAction(u8),
    /// A function record has the id 0, as zeroed memory does.
    #[error("a function record has the id 0")]
    FunctionZero,
    /// A metadata record has a kind that version 5 does not define.
    #[error("a metadata record has the unknown kind {0}")]
    UnknownKind(u8),
    /// A basic-mode record has a type that is neither a call nor an argument.
    #[error("a basic-mode record has the unknown type {0}")]
    UnknownType(u16),
    /// A basic-mode record has an id that is 0, or too large for a function.
    #[error("a basic-mode record has the function id {0}")]
    FunctionOutOfRange(u32),
    /// No buffer starts where one should.
    #[error("no buffer starts here")]
    NoBuffer,
    /// A record that opens a buffer is in the middle of one.
    #[error("a record that opens a buffer is in the middle of one")]
    Misplaced,
    /// A buffer has this many bytes fewer than it says.
    #[error("a buffer ends {0} bytes early")]
    CutBuffer(u64),
}
