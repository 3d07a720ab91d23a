//! The records of an FDR log, one to a line, as `llvm-xray fdr-dump` words them.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use xray_fmt::{Action, AnyRecord, Buffers, Fault, Format, Record, Stretch};

use crate::Error;
use crate::log::Source;
use crate::log::resync;
use crate::output::buffer::OutBuffer;
use crate::output::text::Text;

/// Writes the records of `source`, and a line for each stretch that is none. They come in file
/// order, or else with the buffers of each thread together.
pub fn text(out: &mut dyn Write, source: &Source, by_thread: bool) -> Result<(), Error> {
    let (Format::Fdr { version }, None) = (source.format, &source.yaml) else {
        return Err(Error::NotFdr { file: source.name().to_owned() });
    };
    let mut stretches: Vec<_> = Buffers::new(&source.input, version, &source.header).collect();
    if by_thread {
        stretches.sort_by_key(|stretch| match stretch {
            Stretch::Buffer(buffer) => Some((buffer.pid, buffer.thread, buffer.wall_clock)),
            Stretch::Skipped(..) => None,
        });
    }
    let mut text = OutBuffer::default();
    for stretch in stretches {
        match stretch {
            Stretch::Skipped(bytes, fault) => skipped(&mut text, bytes, fault),
            Stretch::Buffer(buffer) => {
                records(out, &mut text, &source.input[..buffer.body.end], buffer.offset, version)?
            }
        }
    }
    Ok(text.drain_into(out)?)
}

fn skipped(out: &mut OutBuffer, bytes: Range<usize>, fault: Fault) {
    let (offset, size) = (bytes.start, bytes.len());
    writeln!(out, "<Skipped: offset = {offset}, size = {size} bytes, reason = '{fault}'>")
}

fn records(
    file: &mut dyn Write,
    out: &mut OutBuffer,
    log: &[u8],
    mut offset: usize,
    version: u16,
) -> io::Result<()> {
    while offset < log.len() {
        match AnyRecord::decode(&log[offset..], version) {
            Ok(AnyRecord::EndOfBuffer) => {
                writeln!(out, "<End of Buffer>");
                break;
            }
            Ok(any @ AnyRecord::TimedEvent { ticks, cpu, payload }) => {
                let (cpu, data) = (cpu.unwrap_or(0), data(payload));
                writeln!(out, "<Custom Event: tsc = {ticks}, cpu = {cpu}, {data}>");
                offset += any.size();
            }
            Ok(AnyRecord::Current(current)) => {
                record(out, current);
                offset += current.size();
            }
            Err(fault) => {
                let intact = resync::next_intact(log, offset + 1, version);
                skipped(out, offset..intact, fault);
                offset = intact;
            }
        }
        out.spill_into(file)?;
    }
    Ok(())
}

fn data(payload: &[u8]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(f, "size = {}, data = '", payload.len())?;
        for chunk in payload.utf8_chunks() {
            write!(f, "{}{}", Text(chunk.valid()), chunk.invalid().escape_ascii())?;
        }
        f.write_str("'")
    })
}

fn record(out: &mut OutBuffer, record: Record<'_>) {
    match record {
        Record::Function { action, function, delta } => {
            match action {
                Action::Entry => out.put("<Function Enter: #"),
                Action::Exit => out.put("<Function Exit: #"),
                Action::TailExit => out.put("<Function Tail Exit: #"),
                Action::EntryWithArguments => out.put("<Function Enter With Arg: #"),
            };
            out.number(function.get()).put(" delta = +").number(delta).put(">\n");
        }
        Record::BufferExtents { bytes } => writeln!(out, "<Buffer: size = {bytes} bytes>"),
        Record::NewBuffer { thread } => writeln!(out, "<Thread ID: {thread}>"),
        Record::WallClock { seconds, microseconds } => {
            writeln!(out, "<Wall Time: seconds = {seconds}.{microseconds:06}>")
        }
        Record::Pid { pid } => writeln!(out, "<PID: {pid}>"),
        Record::NewCpu { cpu, ticks } => writeln!(out, "<CPU: id = {cpu}, tsc = {ticks}>"),
        Record::TscWrap { ticks } => writeln!(out, "<TSC Wrap: base = {ticks}>"),
        Record::CallArgument { value, .. } => {
            out.put("<Call Argument: data = ").number(value);
            writeln!(out, " (hex = {value:#x})>")
        }
        Record::CustomEvent { delta, payload } => {
            writeln!(out, "<Custom Event: delta = {delta:+}, {}>", data(payload))
        }
        Record::TypedEvent { delta, event_type, payload } => {
            let data = data(payload);
            writeln!(out, "<Typed Event: delta = {delta:+}, type = {event_type}, {data}>")
        }
    }
}
