//! What `xray attach` and a listening program say to each other over a Unix socket.
//!
//! The client sends one [`Request`], and the program answers with the bytes of a log, if one was
//! asked for, and a [`Reply`]. No request names a file.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xray_fmt::{Budget, Filter};

/// A listener's abstract socket is named this, its pid, a dash and a random number.
pub const SOCKET_PREFIX: &str = "xray-listen-";
/// The most bytes in a request.
pub const MAX_REQUEST: usize = 64 << 10;
/// How long either side waits for the other to send or take anything. A client that is silent for
/// this long loses what it has turned on.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// What a client sends. Closing its end asks the program to finish.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Request {
    /// Asks for [`Reply::Described`].
    Describe,
    /// Asks for [`Reply::Functions`].
    List,
    /// Adds the functions that match to a flight recorder that outlasts the client, or removes them.
    Turn { patterns: String, on: bool },
    /// Asks for a log of all that is in the buffers.
    Snapshot,
    /// Asks for a log of up to this size, from now until the client ends it.
    Record {
        #[serde(with = "FilterFields")]
        filter: Filter,
        max_size: u64,
    },
    /// Asks for a snapshot when a function that matches the patterns passes the limit.
    Slow {
        #[serde(with = "FilterFields")]
        filter: Filter,
        patterns: String,
        limit: Duration,
    },
    /// While a request is being served: the client is still there.
    KeepAlive,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Filter")]
pub(super) struct FilterFields {
    functions: String,
    threshold: Duration,
    #[serde(with = "BudgetFields")]
    budget: Budget,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Budget")]
struct BudgetFields {
    share: f32,
    includes_annotated: bool,
}

/// What a program sends.
#[derive(Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Reply {
    /// Tracing is on, as asked. Another reply follows.
    Begun,
    /// How many functions the program has, how many of them are patched, and its path.
    Described { functions: usize, patched: usize, program: String },
    /// All its functions.
    Functions(Vec<ListedFunction>),
    /// How many functions [`Request::Turn`] has left on.
    Turned(usize),
    /// The data before this was a whole log.
    Log(LogSent),
    /// The client ended its request before there was a log to send.
    NoLog,
}

/// A traced function.
#[derive(Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `xray_rt::Function`")]
pub struct ListedFunction {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub is_patched: bool,
}

/// What was in a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct LogSent {
    /// The entries, exits and events in it.
    pub records: u64,
    /// The number that it lacks.
    pub lost: u64,
    /// What triggered it.
    pub reason: Option<String>,
}
