//! What a traced program and the `xray` command say to each other.

mod attach;
mod frames;
mod peer;
pub mod record;

pub use attach::{ListedFunction, LogSent, MAX_REQUEST, PATIENCE, Reply, Request, SOCKET_PREFIX};
pub use frames::{DataFrames, MAX_FRAME, ReceiveError, receive, send, send_failure};
pub use peer::{Distrust, Peer};
