//! Serves one request. Whatever it turns on is held by a [`Claim`], so any way out undoes it.

use std::fmt::Display;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use xray_buffers::protocol::{
    DataFrames, ListedFunction, LogSent, Reply, Request, send, send_failure,
};
use xray_buffers::{Catalog, FlightReader, StreamReader};
use xray_fmt::{Budget, Filter};

use super::client::{Client, Failure, Heard};
use super::switch::{Switch, join_flight};
use crate::config::{Function, Triggers};
use crate::control::{self, Claim, Owner, with_controller};
use crate::probe::GATE;
use crate::recorders::triggers::{self, Armed, Destination};
use crate::sync::lock;

/// How soon the end of a triggered snapshot is noticed.
const TRIGGER_POLL: Duration = Duration::from_millis(20);

pub fn serve(socket: UnixStream, switch: &Mutex<Switch>) {
    let mut client = Client::new(socket);
    let reply = client.request().and_then(|request| match request {
        Request::Describe => describe(),
        Request::List => list(),
        Request::Turn { patterns, on } => Ok(Reply::Turned(lock(switch).turn(&patterns, on)?)),
        Request::Snapshot => snapshot(&client),
        Request::Record { filter, max_size } => record(&mut client, filter, max_size),
        Request::Slow { filter, patterns, limit } => {
            await_slow_call(&mut client, &filter, &patterns, limit)
        }
        Request::KeepAlive => Err("no request came first".into()),
    });
    let is_stalled = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock;
    // A client that cannot be told has gone.
    let _ = match reply {
        Ok(reply) => send(&client.socket, &reply),
        Err(failure) if failure.downcast_ref().is_some_and(is_stalled) => send_failure(
            &client.socket,
            "it gave up on this command, which took nothing for 5 s; run it again",
        ),
        Err(failure) => send_failure(&client.socket, &failure.to_string()),
    };
}

fn describe() -> Result<Reply, Failure> {
    let all = control::functions()?;
    Ok(Reply::Described {
        functions: all.len(),
        patched: all.iter().filter(|function| function.is_patched).count(),
        program: with_controller(|controller| Ok(controller.catalog()))?.program.clone(),
    })
}

fn list() -> Result<Reply, Failure> {
    let listed = |Function { name, file, line, is_patched, .. }| ListedFunction {
        name,
        file: file.into(),
        line,
        is_patched,
    };
    Ok(Reply::Functions(control::functions()?.into_iter().map(listed).collect()))
}

fn snapshot(client: &Client) -> Result<Reply, Failure> {
    GATE.arena().ok_or(
        "it is not recording, so it has no past to show; turn tracing `on` first, or `record`",
    )?;
    // A claim keeps the buffers from being discarded meanwhile.
    let nothing = with_controller(|controller| Ok(controller.table.no_functions()))?;
    let claim = Claim::new(Owner::Client, nothing.into(), Budget::default(), None)?;
    let mut reader = FlightReader::visit(claim.arena.clone());
    Ok(send_snapshot(&mut reader, &claim.catalog, None, &client.socket)?)
}

fn record(client: &mut Client, filter: Filter, max_size: u64) -> Result<Reply, Failure> {
    let claim = Claim::matching(Owner::Client, &filter, [])?;
    let reader = claim.add_reader(|it| StreamReader::join_without_waits(it, max_size, filter))?;
    begin(client, &claim)?;
    let mut out = DataFrames(client.socket.try_clone()?);
    let counts = reader.run(&claim.catalog, &mut out, |time| client.wait(time) == Heard::End)?;
    Ok(Reply::Log(LogSent { records: counts.records, lost: counts.lost(), reason: None }))
}

fn await_slow_call(
    client: &mut Client,
    filter: &Filter,
    patterns: &str,
    limit: Duration,
) -> Result<Reply, Failure> {
    let claim = Claim::matching(Owner::Client, filter, [patterns])?;
    let outcome = Arc::new(OnceLock::new());
    let reader = join_flight(&claim, filter)?;
    let destination = FirstSnapshot {
        catalog: claim.catalog.clone(),
        socket: client.socket.try_clone()?,
        outcome: outcome.clone(),
    };
    // Once the triggers are armed, only they may write to the client.
    begin(client, &claim)?;
    // The destination decides where the snapshot goes, so there is no directory.
    let triggers = Triggers::new("").slow_call(patterns, limit);
    let armed = Armed::new(&triggers, reader, Box::new(destination), &claim)?;
    while outcome.get().is_none() && client.wait(TRIGGER_POLL) != Heard::End {}
    drop(armed);
    Ok(outcome.get().cloned().unwrap_or(Ok(Reply::NoLog))?)
}

/// Sends the client one snapshot.
struct FirstSnapshot {
    catalog: Arc<Catalog>,
    socket: UnixStream,
    outcome: Arc<OnceLock<Result<Reply, String>>>,
}

impl Destination for FirstSnapshot {
    fn take(
        &mut self,
        reader: &mut FlightReader,
        reason: &dyn Display,
    ) -> Result<Option<&Path>, triggers::Failure<'_>> {
        self.outcome.get_or_init(|| {
            send_snapshot(reader, &self.catalog, Some(reason.to_string()), &self.socket)
                .map_err(|error| error.to_string())
        });
        Ok(None)
    }
}

fn begin(client: &Client, claim: &Claim) -> Result<(), Failure> {
    claim.patch()?;
    Ok(send(&client.socket, &Reply::Begun)?)
}

/// Returns the reply that is to follow the snapshot.
fn send_snapshot(
    reader: &mut FlightReader,
    catalog: &Catalog,
    reason: Option<String>,
    socket: &UnixStream,
) -> io::Result<Reply> {
    let remark = reason.as_ref().map(|reason| format!("snapshot taken because {reason}"));
    let counts =
        reader.snapshot(catalog, remark.as_ref().map(|it| it as _), &mut DataFrames(socket))?;
    Ok(Reply::Log(LogSent { records: counts.records, lost: counts.lost(), reason }))
}
