//! Records one process.

use std::fs::File;
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use rustix::fs::{MemfdFlags, memfd_create};
use xray_analysis::Notice;
use xray_analysis::render::{Count, Text};
use xray_buffers::{Arena, Catalog, Clock, FlightReader, LogCounts, StreamReader};
use xray_fmt::{Loss, Note};

use super::listener::Peer;
use super::{Args, Outputs};
use crate::live::log_output::{LogOutput, cannot_write};
use crate::live::{first_readable, say};

/// How long a process that has been stopped can keep us waiting for its function names.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(30);

enum Recorder {
    Stream(StreamReader),
    Flight(FlightReader),
}

pub struct Written {
    pub path: PathBuf,
    catalog: Catalog,
    summary: LogCounts,
    outlives_command: bool,
}

pub enum Outcome {
    Written(Written),
    /// The process could not be traced, for this reason, which has been printed.
    Untraced(String),
}

/// Records `peer` until it ends, or the command does.
pub fn record(
    args: &Args,
    peer: Peer,
    outputs: &Outputs,
    command_ended: BorrowedFd<'_>,
) -> anyhow::Result<Outcome> {
    let Peer { pid, mut socket, ended } = peer;
    let (reader, memory) = new_reader(args)?;
    let mut greet = || {
        socket.set_read_timeout(Some(CATALOG_TIMEOUT))?;
        let (path, patterns) = (
            format!("/proc/{}/fd/{}", std::process::id(), memory.as_raw_fd()),
            args.filter.to_filter().functions,
        );
        write!(socket, "{path}\n{patterns}")?;
        socket.shutdown(Shutdown::Write)?;
        Catalog::receive(pid, &socket)
    };
    let catalog = greet().with_context(|| format!("process {pid} did not get as far as `main`"))?;
    drop((socket, memory));
    if let Some(Note::Remark(reason)) = catalog.notes().next() {
        say(format_args!("{} (pid {pid}): {}", Text(&catalog.program), Text(reason)));
        return Ok(Outcome::Untraced(reason.into()));
    }

    let mut outlives_command = false;
    let written = write(reader, catalog, outputs.next(pid)?, |wait| {
        let first = first_readable([ended.as_fd(), command_ended], Some(wait));
        outlives_command = matches!(first, Ok(Some(1)));
        !matches!(first, Ok(None))
    })?;
    Ok(Outcome::Written(Written { outlives_command, ..written }))
}

/// Writes a log that says why it is empty.
pub fn record_nothing(
    args: &Args,
    pid: u32,
    reason: &str,
    output: LogOutput,
) -> anyhow::Result<Written> {
    let mut catalog = Catalog::new(pid, args.command[0].to_string_lossy().into_owned());
    catalog.add(Note::Remark(reason));
    write(new_reader(args)?.0, catalog, output, |_| true)
}

fn new_reader(args: &Args) -> anyhow::Result<(Recorder, File)> {
    let memory = File::from(memfd_create("xray-buffers", MemfdFlags::CLOEXEC)?);
    let arena = Arena::shared(&memory, Clock::detect()).context(
        "cannot reserve 2.5 GiB of addresses for the buffers; raise `ulimit -v` and `ulimit -f`",
    )?;
    let (arena, filter) = (Arc::new(arena), args.filter.to_filter());
    let reader = match args.last {
        Some(size) => FlightReader::join(arena, 2 * size.0 as usize, filter).map(Recorder::Flight),
        None => StreamReader::join(arena, args.size.max_size.0, filter).map(Recorder::Stream),
    };
    Ok((reader.expect("a new arena has no reader"), memory))
}

fn write(
    reader: Recorder,
    catalog: Catalog,
    LogOutput { path, mut file }: LogOutput,
    mut ends_within: impl FnMut(Duration) -> bool,
) -> anyhow::Result<Written> {
    let summary = match reader {
        Recorder::Stream(stream) => stream.run(&catalog, &mut file, ends_within),
        Recorder::Flight(mut flight) => {
            while !ends_within(Duration::from_secs(3600)) {}
            flight.snapshot(&catalog, None, &mut file)
        }
    };
    let summary = summary.with_context(|| cannot_write(&path))?;
    Ok(Written { path, catalog, summary, outlives_command: false })
}

impl Written {
    /// Prints what is in the log. If a table follows, that prints the log's notices instead.
    pub fn report(&self, table_follows: bool) {
        let Self { path, catalog, summary, outlives_command } = self;
        let (records, size) = (Count(summary.records, "record"), ByteSize(summary.bytes));
        let (program, pid) = (Text(&catalog.program), catalog.pid);
        say(format_args!("wrote {}: {records} of {program} (pid {pid}), {size}", path.display()));
        if *outlives_command {
            say("that process is still running; its log ends where the command did");
        }
        if summary.losses().any(|(cause, _)| cause == Loss::SizeLimit) {
            say("the log stopped at its size limit; raise it with --max-size");
        }
        if table_follows {
            return;
        }
        if summary.short_calls > 0 {
            say(format_args!("the threshold left out {}", Count(summary.short_calls, "call")));
        }
        let remarks = catalog.notes().filter_map(|note| match note {
            Note::Remark(text) => Some(Notice::Remark(text)),
            _ => None,
        });
        let losses = summary.losses().map(|(cause, records)| Notice::Loss(cause, records));
        if remarks.chain(losses).map(say).count() == 0 && summary.records + summary.short_calls == 0
        {
            let functions = catalog.notes().filter(|note| matches!(note, Note::Function { .. }));
            let functions = Count(functions.count() as u64, "traced function");
            say(format_args!(
                "nothing was recorded: the program has {functions}, and ran none that was asked for"
            ));
        }
    }
}
