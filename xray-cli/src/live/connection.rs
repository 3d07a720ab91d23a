//! The client's end of the socket of a program that listens. Nothing here sends a signal.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use xray_buffers::protocol::{
    MAX_FRAME, MAX_REQUEST, PATIENCE, Peer, ReceiveError, Reply, Request, SOCKET_PREFIX, receive,
    send,
};

/// How often to show that we are alive, and to ask whether to finish.
const TICK: Duration = Duration::from_millis(50);

/// A socket that says that it is a program's listener.
pub struct Listener {
    pub pid: u32,
    name: String,
}

/// Those in this network namespace, by pid.
pub fn listeners() -> Result<Vec<Listener>> {
    let sockets = std::fs::read("/proc/net/unix").context("cannot list the Unix sockets")?;
    let listener = |line: &str| {
        // A listening socket has this flag, and the connections that it has accepted do not.
        let [_, _, _, "00010000", _, _, _, name] = *Vec::from_iter(line.split_whitespace()) else {
            return None;
        };
        let name = name.strip_prefix('@')?;
        let pid = name.strip_prefix(SOCKET_PREFIX)?.split_once('-')?.0.parse().ok()?;
        Some(Listener { pid, name: name.into() })
    };
    let mut listeners =
        Vec::from_iter(String::from_utf8_lossy(&sockets).lines().filter_map(listener));
    listeners.sort_by_key(|listener| listener.pid);
    Ok(listeners)
}

pub fn parse_pid(text: &str) -> Result<u32, &'static str> {
    text.parse().or(Err("the pid of a process comes first; `xray ps` lists them"))
}

pub struct Connection {
    pid: u32,
    socket: UnixStream,
    /// For a request whose answer is short. Otherwise each frame has a deadline of its own.
    deadline: Option<Instant>,
}

/// Reads until a deadline, however slowly the bytes come.
struct Until<'a>(&'a UnixStream, Instant);

impl Read for Until<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // Bytes that came while this process was stopped are still taken.
        let left = self.1.saturating_duration_since(Instant::now());
        self.0.set_read_timeout(Some(left.max(Duration::from_micros(1))))?;
        self.0.read(bytes)
    }
}

impl Connection {
    /// Sends `request` to process `pid`.
    pub fn open(pid: u32, request: &Request) -> Result<Self> {
        let listeners = listeners()?;
        let mut own = listeners.iter().filter(|listener| listener.pid == pid);
        if let Some(connection) = own.find_map(|listener| Self::to(listener, request).transpose()) {
            return connection;
        }
        ensure!(
            Path::new(&format!("/proc/{pid}")).exists(),
            "there is no process {pid}; `xray ps` lists those that listen"
        );
        bail!(
            "process {pid} does not listen; have it call `xray_rt::listen()`, or start it with \
             XRAY_OPTIONS=listen=true. A forked child must make the call itself. If it is in a container, run this there too"
        )
    }

    /// `None` if the socket has gone, or is not of the process that it names.
    pub fn to(&Listener { pid, ref name }: &Listener, request: &Request) -> Result<Option<Self>> {
        let mut frame = Vec::new();
        send(&mut frame, request)?;
        ensure!(frame.len() <= MAX_REQUEST, "the patterns must have at most {MAX_REQUEST} bytes");
        let is_short = matches!(request, Request::Describe | Request::List | Request::Turn { .. });
        let deadline = is_short.then(|| Instant::now() + PATIENCE);
        // The pid alone could be that of another user's process that has since ended.
        let owner = Path::new(&format!("/proc/{pid}")).metadata().map(|it| it.uid()).ok();
        let is_its_own = |socket: &_| {
            Peer::of(socket)
                .is_ok_and(|it| it.pid == pid && (it.check().is_ok() || Some(it.uid) == owner))
        };
        let Some(mut socket) = connect(name).ok().filter(is_its_own) else { return Ok(None) };
        // If it has already refused us, its reason is there to be read.
        let _ = socket.write_all(&frame);
        Ok(Some(Self { pid, socket, deadline }))
    }

    /// Sends a message about the request that is being served.
    pub fn prompt(&mut self, prompt: &Request) {
        // If the program has gone, reading will say so.
        let _ = send(&self.socket, prompt);
    }

    /// Waits until tracing is on.
    pub fn begun(&mut self) -> Result<()> {
        let Reply::Begun = self.answer(&mut io::sink())? else { return Err(wrong_reply()) };
        Ok(())
    }

    /// Writes the data of an answer to `out`, and returns the reply that ends it.
    pub fn answer(&mut self, out: &mut dyn Write) -> Result<Reply> {
        loop {
            if let Some(reply) = self.next_frame(out)? {
                return Ok(reply);
            }
        }
    }

    /// The same for an answer that goes on until it is complete or `should_finish`.
    pub fn answer_until<W: Write>(
        &mut self,
        out: &mut W,
        mut should_finish: impl FnMut(&mut W) -> bool,
    ) -> Result<Reply> {
        let mut prompted = Instant::now();
        while !should_finish(out) {
            if prompted.elapsed() > PATIENCE / 10 {
                self.prompt(&Request::KeepAlive);
                prompted = Instant::now();
            }
            if is_readable(&self.socket, TICK)?
                && let Some(reply) = self.next_frame(out)?
            {
                return Ok(reply);
            }
        }
        self.socket.shutdown(Shutdown::Write)?;
        self.answer(out)
    }

    fn next_frame(&mut self, out: &mut dyn Write) -> Result<Option<Reply>> {
        let pid = self.pid;
        let (now, socket) = (Instant::now(), &self.socket);
        let frame = match self.deadline {
            Some(deadline) if now > deadline => Err(io::Error::from(ErrorKind::WouldBlock).into()),
            deadline => receive(Until(socket, deadline.unwrap_or(now + PATIENCE)), MAX_FRAME, out),
        };
        frame.map_err(|error| match error {
            ReceiveError::Socket(error) if error.kind() == ErrorKind::WouldBlock => {
                anyhow!("process {pid} does not answer; is it stopped?")
            }
            ReceiveError::Socket(_) => anyhow!(
                "process {pid} has ended, or gave up on this command while it was stopped; to keep \
                 the calls before a crash, use `xray record` or `Triggers::crash`"
            ),
            ReceiveError::Output(_) => error.into(),
            _ => anyhow!("process {pid}: {error}"),
        })
    }
}

pub fn wrong_reply() -> anyhow::Error {
    anyhow!("the program's reply does not fit the request")
}

/// A stopped process accepts nobody, and its queue can be full, so this must not wait for ever.
fn connect(name: &str) -> io::Result<UnixStream> {
    let socket = rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let socket = UnixStream::from(socket);
    socket.set_write_timeout(Some(PATIENCE))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    Ok(socket)
}

/// Whether `socket` can be read before `timeout` or a signal.
fn is_readable(socket: impl AsFd, timeout: Duration) -> io::Result<bool> {
    match poll(&mut [PollFd::new(&socket, PollFlags::IN)], timeout.try_into().ok().as_ref()) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}
