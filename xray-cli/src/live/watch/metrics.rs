//! Answers Prometheus, one request at a time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xray_analysis::Interval;
use xray_analysis::render::metrics::Metrics;

use crate::live::messages::say;

const MOST_FUNCTIONS: usize = 100;
const MAX_REQUEST: usize = 8 << 10;
/// How long a client has to ask, and how long to take the answer.
const PATIENCE: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PLAIN_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or(text.parse())
        .or(Err("expected a port, such as 9464, or an address, such as 0.0.0.0:9464"))
}

/// A socket that nobody serves yet.
pub struct Endpoint(TcpListener);

/// What is served.
#[derive(Clone)]
pub struct Counters(Arc<Mutex<State>>);

struct State {
    closed: Metrics,
    /// The parts of the open interval, as they were lately.
    open: Vec<Interval>,
}

impl Endpoint {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let failed =
            || format!("cannot serve metrics at {address}; choose another port with --metrics");
        let listener = TcpListener::bind(address).with_context(failed)?;
        say(format_args!("serving http://{}/metrics", listener.local_addr()?));
        Ok(Self(listener))
    }

    /// Starts a thread that serves until the process ends.
    pub fn serve(self) -> io::Result<Counters> {
        let state = State { closed: Metrics::new(MOST_FUNCTIONS), open: Vec::new() };
        let counters = Counters(Arc::new(Mutex::new(state)));
        let served = counters.clone();
        std::thread::Builder::new().spawn(move || {
            for client in self.0.incoming() {
                match client {
                    // A client that has gone or is too slow gets no answer.
                    Ok(client) => drop(answer(client, &served)),
                    Err(_) => std::thread::sleep(PATIENCE),
                }
            }
        })?;
        Ok(counters)
    }
}

impl Counters {
    pub fn set_open(&self, open: Vec<Interval>) {
        let mut state = self.lock();
        open.iter().for_each(|part| state.closed.admit(part));
        state.open = open;
    }

    /// Takes the open interval, which has ended.
    pub fn add(&self, interval: &Interval) {
        let mut state = self.lock();
        state.closed.admit(interval);
        state.closed.add(interval);
        state.open.clear();
    }

    pub fn add_exemplars(&self, written: &Interval) {
        self.lock().closed.add_exemplars(written);
    }

    fn now(&self) -> Metrics {
        let state = self.lock();
        let mut metrics = state.closed.clone();
        state.open.iter().for_each(|part| metrics.add(part));
        metrics
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics with the lock")
    }
}

fn answer(mut client: TcpStream, counters: &Counters) -> io::Result<()> {
    let (mut bytes, mut length, start) = ([0; MAX_REQUEST], 0, Instant::now());
    let (status, kind, body) = loop {
        // A timeout of zero is an error, which ends this.
        client.set_read_timeout(Some(PATIENCE.saturating_sub(start.elapsed())))?;
        let read = client.read(&mut bytes[length..])?;
        length += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(parsed) if parsed.is_complete() => break respond(&request, counters),
            Ok(_) if read > 0 => {}
            _ => break ("400 Bad Request", PLAIN_TEXT, String::new()),
        }
    };
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    let (mut rest, start) = (response.as_bytes(), Instant::now());
    while !rest.is_empty() {
        client.set_write_timeout(Some(PATIENCE.saturating_sub(start.elapsed())))?;
        rest = &rest[client.write(rest)?..];
    }
    Ok(())
}

/// The status, the type and the body.
fn respond(
    request: &httparse::Request<'_, '_>,
    counters: &Counters,
) -> (&'static str, &'static str, String) {
    if (request.method, request.path.and_then(|it| it.split('?').next()))
        != (Some("GET"), Some("/metrics"))
    {
        return ("404 Not Found", PLAIN_TEXT, "there is only GET /metrics\n".to_owned());
    }
    let mut accepted = request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("accept"));
    let is_open_metrics = accepted
        .any(|it| String::from_utf8_lossy(it.value).contains("application/openmetrics-text"));
    let kind = if is_open_metrics { OPEN_METRICS } else { PLAIN_TEXT };
    ("200 OK", kind, counters.now().text(is_open_metrics))
}
