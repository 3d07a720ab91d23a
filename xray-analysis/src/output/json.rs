//! JSON that is as safe in a terminal or a `<script>` as it is in a parser.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use xray_fmt::Argument;
use xray_fmt::Value::Plain;

use super::buffer::OutBuffer;
use super::labels::{payload_text, value_text};
use super::text::{is_plain, is_unsafe};
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::walk::Event;

struct Escaping;

impl serde_json::ser::Formatter for Escaping {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if is_plain(text) && !text.contains('<') {
            return out.write_all(text.as_bytes());
        }
        let mut written = 0;
        for (at, character) in text.char_indices() {
            // Only `</` and `<!` end or derail a script, and other `<`s are common in names.
            let opens_markup = character == '<' && text[at + 1..].starts_with(['/', '!']);
            if opens_markup || is_unsafe(character) {
                write!(out, "{}\\u{:04x}", &text[written..at], u32::from(character))?;
                written = at + character.len_utf8();
            }
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

pub(crate) fn write(out: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Escaping))?)
}

pub(crate) fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write(out, value)?;
    writeln!(out)
}

impl OutBuffer {
    pub(crate) fn json(&mut self, value: &impl Serialize) -> &mut Self {
        write(&mut self.bytes, value).expect("writing our values to memory cannot fail");
        self
    }
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    std::mem::take(&mut OutBuffer::default().json(value).bytes)
}

/// `text` in quotes.
pub(crate) fn string(text: &str) -> Vec<u8> {
    to_bytes(&text)
}

pub(super) fn thread(log: &Log, thread: ThreadIndex) -> Value {
    let thread = log.thread(thread);
    json!({ "id": thread.id, "pid": thread.pid, "name": thread.name })
}

/// The arguments of a call of `function`, as an object.
pub(crate) fn arguments<'a>(
    log: &'a Log,
    function: FunctionIndex,
    arguments: &'a [Argument],
) -> impl Serialize {
    Arguments(log, function, arguments)
}

struct Arguments<'a>(&'a Log, FunctionIndex, &'a [Argument]);

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(log, function, arguments) = self;
        let json = |value| match value {
            Plain(Argument::Unsigned(value) | Argument::Length(value)) => Value::from(value),
            Plain(Argument::Signed(value)) => value.into(),
            Plain(Argument::Float(value)) if value.is_finite() => value.into(),
            Plain(Argument::Bool(value)) => value.into(),
            Plain(Argument::Char(value)) => value.to_string().into(),
            other => value_text(other).into(),
        };
        let named = |(index, value)| (log.argument_name(function, index), json(value));
        serializer.collect_map(xray_fmt::Value::all_in(arguments).enumerate().map(named))
    }
}

/// Nanoseconds since the log's start.
pub(crate) fn time(log: &Log, time: u64) -> u64 {
    log.clock().nanos(log.clock().since_start(time))
}

/// An event, with either its text or its bytes.
#[derive(Serialize)]
pub(super) struct JsonEvent<'a> {
    time_ns: u64,
    wall_clock: Option<String>,
    thread: u32,
    pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    #[serde(rename = "type")]
    event_type: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    type_name: Option<String>,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl<'a> JsonEvent<'a> {
    pub(super) fn new(log: &'a Log, event: &Event<'a>, function: Option<FunctionIndex>) -> Self {
        let text = payload_text(event.payload, event.size);
        Self {
            time_ns: time(log, event.time),
            wall_clock: log.wall_clock_label(event.time),
            thread: log.thread(event.thread).id,
            pid: log.thread(event.thread).pid,
            function: function.map(|function| log.function(function).name.as_str()),
            event_type: event.event_type,
            type_name: event
                .event_type
                .map(|event_type| log.event_type_label(event.thread, event_type)),
            size: event.size,
            text,
            base64: text.is_none().then(|| BASE64_STANDARD.encode(event.payload)),
        }
    }
}
