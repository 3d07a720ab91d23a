//! What a traced program and the `xray` command say to each other.

mod attach;
mod frames;
mod peer;

pub use attach::{ListedFunction, LogSent, MAX_REQUEST, PATIENCE, Reply, Request, SOCKET_PREFIX};
pub use frames::{DataFrames, MAX_FRAME, ReceiveError, receive, send, send_failure};
pub use peer::{Distrust, Peer};

/// The environment variable in which `xray record` names the abstract Unix socket that it listens on.
///
/// A traced process connects, reads the path of its arena, a line break and the patterns of the
/// functions to trace up to the end of the stream, and answers with its catalog.
pub const RECORD_SOCKET_VARIABLE: &str = "XRAY_RECORD";
