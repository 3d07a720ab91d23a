//! One connection, with the limits that keep a client from holding anything for long.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use xray_buffers::protocol::{MAX_REQUEST, PATIENCE, Request, receive};

/// Why a request failed. It only ever becomes text for the client.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Client {
    pub socket: UnixStream,
    last_heard: Instant,
}

/// What came of waiting for a client.
#[derive(PartialEq)]
pub enum Heard {
    Nothing,
    /// It has asked to finish, has gone, or has been silent for too long.
    End,
}

impl Client {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, last_heard: Instant::now() }
    }

    pub fn request(&mut self) -> Result<Request, Failure> {
        self.socket.set_write_timeout(Some(PATIENCE))?;
        let request = receive(&mut *self, MAX_REQUEST, &mut io::sink())?;
        self.last_heard = Instant::now();
        Ok(request.ok_or("a client must send no data")?)
    }

    /// Waits for at most `time`, while a request is being served.
    pub fn wait(&mut self, time: Duration) -> Heard {
        if !self.is_readable_within(time) && self.last_heard.elapsed() < PATIENCE {
            return Heard::Nothing;
        }
        match self.request() {
            Ok(Request::KeepAlive) => Heard::Nothing,
            _ => Heard::End,
        }
    }

    /// `poll` keeps to a short time, which the socket's own timeout rounds up to a scheduler tick.
    fn is_readable_within(&self, time: Duration) -> bool {
        let time = time.min(PATIENCE.saturating_sub(self.last_heard.elapsed()));
        let mut socket = [PollFd::new(&self.socket, PollFlags::IN)];
        poll(&mut socket, time.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
    }
}

/// Fails once the client has sent no whole message for [`PATIENCE`].
impl Read for Client {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if !self.is_readable_within(PATIENCE) {
            return Err(io::Error::new(ErrorKind::TimedOut, "the request took too long"));
        }
        self.socket.read(bytes)
    }
}
