//! Serves one request. Whatever it turns on is held by a [`Claim`], so any way out undoes it.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, MutexGuard, OnceLock};
use std::time::Duration;

use xray_buffers::remote::{DataFrames, PATIENCE, Reply, Request};
use xray_buffers::{Arena, Catalog, Flight, Stream, Summary};
use xray_fmt::Filter;

use super::client::{Client, Heard};
use super::switch::Switch;
use crate::system::control::{self, Claim};
use crate::system::process::Process;
use crate::system::recording::start;
use crate::system::triggers::{Armed, Cause, Sink};
use crate::{Error, Triggers};

/// It only ever becomes text for the client.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// How soon the end of a triggered snapshot is noticed.
const TRIGGER_POLL: Duration = Duration::from_millis(20);

pub fn serve<'a>(
    socket: UnixStream,
    process: &'static Process,
    switch: impl FnOnce() -> MutexGuard<'a, Switch>,
) {
    let mut client = Client::new(socket);
    let answer = client.request().and_then(|request| match request {
        Request::Describe => describe(process),
        Request::List => list(&client),
        Request::On(patterns) => Ok(switch().turn(process, &patterns, true)?.to_string()),
        Request::Off(patterns) => Ok(switch().turn(process, &patterns, false)?.to_string()),
        Request::Snapshot => snapshot(&client, process),
        Request::Record(filter, max_size) => record(&mut client, filter, max_size),
        Request::Sample(filter) => sample(&mut client, &filter),
        Request::Slow(filter, patterns, limit) => {
            await_slow_call(&mut client, filter, &patterns, limit)
        }
    });
    // A client that cannot be told has gone.
    let _ = match answer {
        Ok(text) => Reply::Done.send(&client.socket, text.as_bytes()),
        Err(failure)
            if failure
                .downcast_ref()
                .is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::WouldBlock) =>
        {
            Reply::Failed.send(
                &client.socket,
                b"it gave up on this command, which took nothing for 5 s; run it again",
            )
        }
        Err(failure) => Reply::Failed.send(&client.socket, failure.to_string().as_bytes()),
    };
}

fn describe(process: &'static Process) -> Result<String, Failure> {
    let (functions, catalog) = (control::functions()?, process.control(|it| Ok(it.catalog()))?);
    let patched = functions.iter().filter(|function| function.is_patched).count();
    Ok(format!("{}\t{patched}\t{}", functions.len(), catalog.program))
}

fn list(client: &Client) -> Result<String, Failure> {
    let lines = control::functions()?.into_iter().map(|it| {
        let state = if it.is_patched { "on" } else { "off" };
        format!("{state}\t{}:{}\t{}", it.file, it.line, it.name).replace('\n', " ") + "\n"
    });
    DataFrames(&client.socket).write_all(String::from_iter(lines).as_bytes())?;
    Ok(String::new())
}

fn snapshot(client: &Client, process: &'static Process) -> Result<String, Failure> {
    // A claim keeps the buffers from being discarded meanwhile.
    let (mut flight, claim) = process
        .control(|control| {
            control
                .is_recording()
                .then(|| control.start(control.nothing(), None, |it| Some(Flight::visit(it))))
                .transpose()
        })?
        .ok_or(
            "it is not recording, so it has no past to show; turn tracing `on` first, or `record`",
        )?;
    Ok(told(&flight.snapshot(&claim.catalog, None, &mut DataFrames(&client.socket))?))
}

fn record(client: &mut Client, filter: Filter, max_size: u64) -> Result<String, Failure> {
    let (stream, claim) =
        start(filter, |arena, filter| Stream::join_without_waits(arena, max_size, filter))?;
    begin(client, &claim)?;
    let mut out = DataFrames(client.socket.try_clone()?);
    Ok(told(&stream.run(&claim.catalog, &mut out, |time| client.wait(time) == Heard::End)?))
}

fn sample(client: &mut Client, filter: &Filter) -> Result<String, Failure> {
    let mut current = start_flight(filter.clone())?;
    begin(client, &current.1)?;
    loop {
        match client.wait(PATIENCE) {
            Heard::Nothing => {}
            Heard::End => return Ok(String::new()),
            Heard::Next => {
                let (mut flight, claim) =
                    std::mem::replace(&mut current, start_flight(filter.clone())?);
                let summary =
                    flight.snapshot(&claim.catalog, None, &mut DataFrames(&client.socket))?;
                Reply::Done.send(&client.socket, told(&summary).as_bytes())?;
            }
        }
    }
}

fn await_slow_call(
    client: &mut Client,
    mut filter: Filter,
    patterns: &str,
    limit: Duration,
) -> Result<String, Failure> {
    if !filter.functions.is_empty() {
        filter.functions = format!("{},{patterns}", filter.functions);
    }
    let (flight, claim) = start_flight(filter)?;
    let outcome = Arc::new(OnceLock::new());
    let (socket, catalog) = (client.socket.try_clone()?, claim.catalog.clone());
    let sink = FirstSnapshot { flight, catalog, socket, outcome: outcome.clone() };
    // Once armed, only the sink may write to the client.
    claim.process.control(|control| control.matching(patterns))?;
    begin(client, &claim)?;
    // The sink decides where the snapshot goes, so there is no directory.
    let armed = Armed::new(&Triggers::new("").slow_call(patterns, limit), Box::new(sink), &claim)?;
    while outcome.get().is_none() && client.wait(TRIGGER_POLL) != Heard::End {}
    drop(armed);
    Ok(outcome.get().cloned().unwrap_or(Ok(String::new()))?)
}

/// Sends the client one snapshot.
struct FirstSnapshot {
    flight: Flight,
    catalog: Arc<Catalog>,
    socket: UnixStream,
    outcome: Arc<OnceLock<Result<String, String>>>,
}

impl Sink for FirstSnapshot {
    fn take(&mut self, _: Cause, reason: &dyn Display) -> Result<Option<&Path>, Error> {
        self.outcome.get_or_init(|| {
            let remark = format!("snapshot taken because {reason}");
            let summary =
                self.flight.snapshot(&self.catalog, Some(&remark), &mut DataFrames(&self.socket));
            summary.map(|it| format!("{}\t{reason}", told(&it))).map_err(|error| error.to_string())
        });
        Ok(None)
    }
}

fn start_flight(filter: Filter) -> Result<(Flight, Claim), Error> {
    start(filter, |arena, filter| Flight::join(arena, Arena::DEFAULT_MEMORY, filter))
}

fn begin(client: &Client, claim: &Claim) -> Result<(), Failure> {
    claim.patch()?;
    Ok(Reply::Begun.send(&client.socket, b"")?)
}

/// The records in a log and those that it lacks.
fn told(summary: &Summary) -> String {
    format!("{}\t{}", summary.records, summary.lost())
}
