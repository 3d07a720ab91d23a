//! One connection, with the limits that keep a client from holding anything for long.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use xray_buffers::remote::{MAX_REQUEST, PATIENCE, Prompt, Request};

use super::session::Failure;

pub struct Client {
    pub socket: UnixStream,
    last_heard: Instant,
}

/// What came of waiting for a client.
#[derive(PartialEq)]
pub enum Heard {
    Nothing,
    Next,
    /// It has asked to finish, has gone, or has been silent for too long.
    End,
}

impl Client {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, last_heard: Instant::now() }
    }

    pub fn request(&mut self) -> Result<Request, Failure> {
        self.socket.set_write_timeout(Some(PATIENCE))?;
        let mut line = Vec::new();
        // A byte at a time, since prompts may follow.
        while line.last() != Some(&b'\n') {
            if line.len() == MAX_REQUEST {
                return Err(format!("a request must have at most {MAX_REQUEST} bytes").into());
            }
            let left = PATIENCE
                .checked_sub(self.last_heard.elapsed())
                .ok_or("the request took too long")?;
            line.extend(self.byte_within(left)?);
        }
        let request = str::from_utf8(&line[..line.len() - 1]).ok().and_then(Request::parse);
        Ok(request.ok_or(
            "it does not know this request; use the xray of the same version as its xray-rt",
        )?)
    }

    pub fn wait(&mut self, time: Duration) -> Heard {
        match self.byte_within(time.min(PATIENCE)) {
            Ok(None) if self.last_heard.elapsed() < PATIENCE => Heard::Nothing,
            Ok(Some(byte)) if byte == Prompt::Alive as u8 || byte == Prompt::Next as u8 => {
                self.last_heard = Instant::now();
                if byte == Prompt::Next as u8 { Heard::Next } else { Heard::Nothing }
            }
            _ => Heard::End,
        }
    }

    /// `poll` keeps to a short time, which the socket's own timeout rounds up to a scheduler tick.
    fn byte_within(&mut self, time: Duration) -> io::Result<Option<u8>> {
        let mut socket = libc::pollfd {
            fd: std::os::fd::AsRawFd::as_raw_fd(&self.socket),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: `socket` is one entry that is valid for writes.
        if unsafe { libc::poll(&mut socket, 1, time.as_micros().div_ceil(1_000) as i32) } <= 0 {
            return Ok(None);
        }
        let mut byte = [0];
        (self.socket.read(&mut byte)? == 1)
            .then_some(Some(byte[0]))
            .ok_or(ErrorKind::UnexpectedEof.into())
    }
}
