//! Puts messages and the bytes of logs on a socket. A frame is a byte for its kind, a `u32` size,
//! and that many bytes.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A message in postcard's encoding. The byte changes whenever a message type does.
const MESSAGE: u8 = b'2';
/// Whole buffers of a log.
const DATA: u8 = b'd';
/// Why a request failed, as text. This never changes, so any two versions can tell that they differ.
const FAILURE: u8 = b'e';

/// The most bytes in a frame from a program, which is room for the names of all its functions.
pub const MAX_FRAME: usize = 256 << 20;

/// Why no message was received.
#[derive(Debug, thiserror::Error)]
pub enum ReceiveError {
    /// The other end has said what went wrong.
    #[error("{0}")]
    Failure(String),
    /// The other end is of another version, or is not xray.
    #[error("the message is unknown; use the xray of the same version as the program's xray-rt")]
    Unknown,
    /// The frame is larger than this limit.
    #[error("a message must have at most {0} bytes")]
    TooLarge(usize),
    /// The socket failed.
    #[error(transparent)]
    Socket(#[from] io::Error),
    /// The data could not be passed on.
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

/// Sends a message.
pub fn send(to: impl Write, message: &impl Serialize) -> io::Result<()> {
    send_frame(to, MESSAGE, &postcard::to_allocvec(message).or(Err(io::ErrorKind::InvalidData))?)
}

/// Sends what the other end receives as [`ReceiveError::Failure`].
pub fn send_failure(to: impl Write, problem: &str) -> io::Result<()> {
    send_frame(to, FAILURE, problem.as_bytes())
}

fn send_frame(mut to: impl Write, kind: u8, body: &[u8]) -> io::Result<()> {
    let [a, b, c, d] = (body.len() as u32).to_le_bytes();
    to.write_all(&[kind, a, b, c, d])?;
    to.write_all(body)
}

/// Reads one frame of at most `limit` bytes. Returns its message, or `None` if it had data, which
/// has then gone to `data` in one write.
pub fn receive<T: DeserializeOwned>(
    mut from: impl Read,
    limit: usize,
    data: &mut dyn Write,
) -> Result<Option<T>, ReceiveError> {
    let mut head = [0; 5];
    from.read_exact(&mut head)?;
    let [kind @ (MESSAGE | DATA | FAILURE), size @ ..] = head else {
        return Err(ReceiveError::Unknown);
    };
    let size = Some(u32::from_le_bytes(size) as usize).filter(|&size| size <= limit);
    let mut body = vec![0; size.ok_or(ReceiveError::TooLarge(limit))?];
    from.read_exact(&mut body)?;
    match kind {
        DATA => data.write_all(&body).map(|()| None).map_err(ReceiveError::Output),
        FAILURE => Err(ReceiveError::Failure(String::from_utf8_lossy(&body).into())),
        _ => postcard::from_bytes(&body).map(Some).or(Err(ReceiveError::Unknown)),
    }
}

/// Sends each write as a frame of data.
pub struct DataFrames<W>(pub W);

impl<W: Write> Write for DataFrames<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_FRAME)];
        send_frame(&mut self.0, DATA, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
