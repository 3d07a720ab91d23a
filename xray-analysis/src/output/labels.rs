//! What people read for a log's threads, calls, events and times.

use std::borrow::Cow;
use std::fmt::Write;

use xray_fmt::{Argument, Cut, Value};

use super::text::{Count, Text, decimal};
use crate::log::{FunctionIndex, Log, ThreadIndex};

/// Stands for the crate of the functions whose names have no path.
pub(crate) const NO_CRATE: &str = "(no crate)";

impl Log {
    pub(crate) fn function_label(&self, function: FunctionIndex) -> String {
        Text(&self.function(function).name).to_string()
    }

    /// A function's name in a report that sums its calls. Only whole calls go under the bare name.
    pub(crate) fn row_name(&self, function: FunctionIndex, counts_polls: bool) -> String {
        let function = self.function(function);
        function.name.clone() + polls_mark(counts_polls && function.is_async)
    }

    pub(crate) fn row_label(&self, function: FunctionIndex, counts_polls: bool) -> String {
        Text(&self.row_name(function, counts_polls)).to_string()
    }

    pub(crate) fn crate_label(&self, function: FunctionIndex) -> String {
        Text(self.function(function).crate_name().unwrap_or(NO_CRATE)).to_string()
    }

    /// Such as `handle(id=42)`.
    pub(crate) fn call_label(&self, function: FunctionIndex, arguments: &[Argument]) -> String {
        self.function_label(function) + &self.arguments_label(function, arguments)
    }

    /// Such as `(id=42)`, or nothing.
    pub(crate) fn arguments_label(
        &self,
        function: FunctionIndex,
        arguments: &[Argument],
    ) -> String {
        let (mut label, names) = (String::new(), &self.function(function).argument_names);
        for (index, value) in Value::all_in(arguments).enumerate() {
            label += if index == 0 { "(" } else { ", " };
            if let Some(name) = names.get(index) {
                _ = write!(label, "{}=", Text(name));
            }
            label += &value_label(value);
        }
        label + if arguments.is_empty() { "" } else { ")" }
    }

    /// The name of a function's argument at `index`, for formats that must have one.
    pub(crate) fn argument_name(&self, function: FunctionIndex, index: usize) -> Cow<'_, str> {
        let name = self.function(function).argument_names.get(index);
        name.map_or_else(|| format!("arg{index}").into(), Cow::from)
    }

    /// Such as `src/main.rs:12`, if the log or a map says.
    pub(crate) fn source_label(&self, function: FunctionIndex) -> Option<String> {
        let function = self.function(function);
        (!function.file.is_empty()).then(|| format!("{}:{}", Text(&function.file), function.line))
    }

    /// Such as `thread 1234 (worker)`, with its file if there are several.
    pub fn thread_label(&self, thread: ThreadIndex) -> String {
        let mut label = self.thread_label_in_process(thread);
        if self.sources().len() > 1 {
            _ = write!(label, " of {}", Text(self.sources()[self.thread(thread).source].name()));
        }
        label
    }

    /// The same where it is clear which log the thread is of.
    pub(crate) fn thread_label_in_process(&self, thread: ThreadIndex) -> String {
        let thread = self.thread(thread);
        let mut label = format!("thread {}", thread.id);
        if !thread.name.is_empty() {
            _ = write!(label, " ({})", Text(&thread.name));
        }
        label
    }

    /// Seconds since the log's start, in the form that a time filter takes.
    pub(crate) fn time_label(&self, time: u64) -> String {
        let nanos = self.clock().nanos(self.clock().since_start(time));
        decimal(nanos, 9) + "s"
    }

    /// The time in UTC, in the form that a time filter takes.
    pub(crate) fn wall_clock_label(&self, time: u64) -> Option<String> {
        wall_clock_label(self.clock().unix_nanos(time)?)
    }

    /// The name or number of a typed event's type.
    pub(crate) fn event_type_label(&self, thread: ThreadIndex, event_type: u16) -> String {
        let name = self.event_type_name(thread, event_type);
        name.map_or_else(|| format!("type {event_type}"), |name| Text(name).to_string())
    }

    /// An event's text, or a Rust byte string if it is not text.
    pub(crate) fn event_label(
        &self,
        thread: ThreadIndex,
        event_type: Option<u16>,
        payload: &[u8],
        size: u64,
    ) -> String {
        let mut label = event_type
            .map(|event_type| format!("[{}] ", self.event_type_label(thread, event_type)))
            .unwrap_or_default();
        _ = match payload_text(payload, size) {
            Some("") => write!(label, "(empty)"),
            Some(text) => write!(label, "{}", Text(text)),
            None => write!(label, "b\"{}\"", payload.escape_ascii()),
        };
        if size > payload.len() as u64 {
            _ = write!(label, "… (of {})", Count(size, "byte"));
        }
        label
    }
}

pub(crate) fn wall_clock_label(unix_nanos: u64) -> Option<String> {
    Some(format!("{:.6}", jiff::Timestamp::from_nanosecond(unix_nanos.into()).ok()?))
}

/// A payload as text, unless it is binary. Truncation may have cut its last character in two.
pub(crate) fn payload_text(payload: &[u8], size: u64) -> Option<&str> {
    let text = match str::from_utf8(payload) {
        Err(error) if error.error_len().is_none() && size > payload.len() as u64 => {
            str::from_utf8(&payload[..error.valid_up_to()])
        }
        whole => whole,
    };
    text.ok().filter(|text| !text.contains('\0'))
}

pub(crate) fn value_label(value: Value) -> String {
    match value {
        Value::Text(text) if text == xray_fmt::ShortText::EMPTY => "\"\"".to_owned(),
        _ => Text(&value_text(value)).to_string(),
    }
}

/// A value for a format that does its own escaping.
pub(crate) fn value_text(value: Value) -> String {
    match value {
        Value::Plain(argument) => argument_label(argument),
        Value::WideUnsigned(number) => number.to_string(),
        Value::WideSigned(number) => number.to_string(),
        Value::Text(text) => text.to_string(),
    }
}

fn argument_label(argument: Argument) -> String {
    match argument {
        Argument::Unsigned(value) => value.to_string(),
        Argument::Signed(value) => value.to_string(),
        Argument::Float(value) => format!("{value:?}"),
        Argument::Bool(value) => value.to_string(),
        Argument::Char(value) => format!("{value:?}"),
        Argument::Pointer(value) => format!("{value:#x}"),
        Argument::Length(value) => format!("len {value}"),
        Argument::Part(_) => "…".to_owned(),
        Argument::Poll { number, .. } => format!("poll {number}"),
    }
}

/// What follows the name of a function, if its figures are those of polls.
pub(crate) fn polls_mark(is_polls: bool) -> &'static str {
    if is_polls { xray_fmt::POLLS_SUFFIX } else { "" }
}

/// What follows the name of a function that the budget dropped, where no figure can show that.
pub(crate) fn partial_mark(is_partial: bool) -> &'static str {
    if is_partial { xray_fmt::PARTIAL_SUFFIX } else { "" }
}

pub(crate) fn cut_label(cut: Cut) -> &'static str {
    match cut {
        Cut::Start => "its start was not recorded",
        Cut::End => "still open at the end",
        Cut::Toggle => "unpatched while it ran",
        Cut::Lost => "its exit is missing",
    }
}
