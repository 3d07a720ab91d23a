//! What `xray attach` and a listening program say to each other over a Unix socket.
//!
//! The client sends one [`Request`] as a line. While that is being served it sends [`Prompt`]s, of
//! a byte each. The program answers with [`Reply`] frames. No request names a file.

use std::fmt::{self, Display};
use std::io::{self, Read, Write};
use std::time::Duration;

use xray_fmt::Filter;

/// A listener's abstract socket is named this, its pid, a dash and a random number.
pub const SOCKET_PREFIX: &str = "xray-listen-";
/// The most bytes in a request.
pub const MAX_REQUEST: usize = 64 << 10;
/// How long either side waits for the other to send or take anything. A client that is silent for
/// this long loses what it has turned on.
pub const PATIENCE: Duration = Duration::from_secs(5);

const VERSION: &str = "xray-1";
const MAX_FRAME: usize = 32 << 20;

/// What a client asks for.
///
/// ```
/// # use xray_buffers::remote::Request;
/// let line = Request::On("db::*".into()).to_string();
/// let request = Request::parse(line.strip_suffix('\n').unwrap());
/// assert!(matches!(request, Some(Request::On(patterns)) if patterns == "db::*"));
/// assert!(Request::parse("hello").is_none());
/// ```
#[derive(Clone, Debug)]
pub enum Request {
    /// The number of functions, the number that are patched, and the program, separated by tabs.
    Describe,
    /// As data, a line for each function: `on` or `off`, its location and its name, with tabs.
    List,
    /// Adds the functions that match to a flight recorder that outlasts the client.
    On(String),
    /// Takes them out of it.
    Off(String),
    /// A log of all that is in the buffers.
    Snapshot,
    /// A log of up to this size, from now until the client ends it.
    Record(Filter, u64),
    /// For each [`Prompt::Next`], a log of the time since the one before.
    Sample(Filter),
    /// A snapshot, when a function that matches the patterns passes the limit.
    Slow(Filter, String, Duration),
}

impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let none = Filter::default();
        let (verb, filter, patterns, number) = match self {
            Self::Describe => ("describe", &none, "", 0),
            Self::List => ("list", &none, "", 0),
            Self::On(patterns) => ("on", &none, &**patterns, 0),
            Self::Off(patterns) => ("off", &none, &**patterns, 0),
            Self::Snapshot => ("snapshot", &none, "", 0),
            Self::Record(filter, max_size) => ("record", filter, "", *max_size),
            Self::Sample(filter) => ("sample", filter, "", 0),
            Self::Slow(filter, patterns, limit) => ("slow", filter, &**patterns, nanos(*limit)),
        };
        let [functions, patterns] =
            [&filter.functions, patterns].map(|it| it.replace(['\t', '\n'], " "));
        writeln!(
            f,
            "{VERSION}\t{verb}\t{functions}\t{}\t{patterns}\t{number}",
            nanos(filter.threshold)
        )
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Request {
    /// Reads a line without its end. `None` if it is not a request of this version.
    pub fn parse(line: &str) -> Option<Self> {
        let [VERSION, verb, functions, threshold, patterns, number] =
            *Vec::from_iter(line.split('\t'))
        else {
            return None;
        };
        let threshold = Duration::from_nanos(threshold.parse().ok()?);
        let (filter, number) =
            (Filter { functions: functions.into(), threshold }, number.parse().ok()?);
        Some(match verb {
            "describe" => Self::Describe,
            "list" => Self::List,
            "on" => Self::On(patterns.into()),
            "off" => Self::Off(patterns.into()),
            "snapshot" => Self::Snapshot,
            "record" => Self::Record(filter, number),
            "sample" => Self::Sample(filter),
            "slow" => Self::Slow(filter, patterns.into(), Duration::from_nanos(number)),
            _ => return None,
        })
    }
}

/// What a client sends while it is being served. Anything else, or the end of the stream, asks the
/// program to finish.
///
/// ```
/// # use std::io::Write;
/// # use xray_buffers::remote::Prompt;
/// # let mut socket = Vec::new();
/// socket.write_all(&[Prompt::Alive as u8, Prompt::Next as u8])?;
/// assert_eq!(socket, b".n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Prompt {
    /// The client is still there.
    Alive = b'.',
    /// It wants the next sample.
    Next = b'n',
}

/// The kinds of frame. Each is this byte, a `u32` size, and that many bytes.
///
/// ```
/// # use std::io::Write;
/// # use xray_buffers::remote::{DataFrames, Reply};
/// let (program, client) = std::os::unix::net::UnixStream::pair()?;
/// DataFrames(&program).write_all(b"a buffer")?;
/// Reply::Done.send(&program, b"")?;
///
/// let mut body = Vec::new();
/// assert_eq!(Reply::receive(&client, &mut body)?, Reply::Data);
/// assert_eq!(body, b"a buffer");
/// assert_eq!(Reply::receive(&client, &mut body)?, Reply::Done);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Reply {
    /// Whole buffers of a log, or a list.
    Data = b'd',
    /// Tracing is on, as asked.
    Begun = b'b',
    /// The end of an answer, with its text.
    Done = b'k',
    /// The end, with what went wrong.
    Failed = b'e',
}

impl Reply {
    /// Writes a frame of this kind.
    pub fn send(self, mut to: impl Write, body: &[u8]) -> io::Result<()> {
        let [a, b, c, d] = (body.len() as u32).to_le_bytes();
        to.write_all(&[self as u8, a, b, c, d])?;
        to.write_all(body)
    }

    /// Reads the next frame into `body`.
    pub fn receive(mut from: impl Read, body: &mut Vec<u8>) -> io::Result<Self> {
        let mut head = [0; 5];
        from.read_exact(&mut head)?;
        let [kind, size @ ..] = head;
        let size = u32::from_le_bytes(size) as usize;
        let kind = [Self::Data, Self::Begun, Self::Done, Self::Failed]
            .into_iter()
            .find(|&it| it as u8 == kind);
        let kind = kind.filter(|_| size <= MAX_FRAME).ok_or(io::ErrorKind::InvalidData)?;
        body.resize(size, 0);
        from.read_exact(body).map(|()| kind)
    }
}

/// Sends each write as a [`Reply::Data`] frame.
///
/// See [`Reply`] for an example.
pub struct DataFrames<W>(pub W);

impl<W: Write> Write for DataFrames<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_FRAME)];
        Reply::Data.send(&mut self.0, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
