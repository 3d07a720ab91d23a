//! Reads a YAML trace, by turning it into an FDR log in memory.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Tagged;
use xray_fmt::{Action, Cut, Framer, FunctionId, Header, Note, Record};

/// The `data` of an exit that ends a cut call is this and the cause.
pub(crate) const CUT_PREFIX: &str = "cut: ";

/// What is known of a YAML trace that an FDR log has no place for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YamlOrigin {
    /// The version of the log that it was made from.
    pub version: u16,
    /// Its mode: 0 basic, 1 FDR.
    pub mode: u16,
    /// The offset from which the rest of the file was skipped, and why.
    pub damage: Option<(usize, String)>,
}

pub(super) struct Translation {
    pub(super) log: Framer,
    pub(super) origin: YamlOrigin,
    pub(super) names: BTreeMap<FunctionId, String>,
    /// A type that the trace's own events do not have, for the notes that mark cut calls.
    pub(super) note_type: Option<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trace {
    header: TraceHeader,
    records: Option<Vec<TraceRecord>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct TraceHeader {
    version: u16,
    #[serde(rename = "type")]
    mode: u16,
    constant_tsc: bool,
    nonstop_tsc: bool,
    cycle_frequency: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct TraceRecord {
    #[serde(rename = "type")]
    event_type: u16,
    #[serde(default)]
    func_id: u32,
    function: Option<String>,
    args: Option<Vec<u64>>,
    cpu: u16,
    #[serde(default)]
    thread: u32,
    #[serde(default)]
    process: u32,
    kind: Kind,
    tsc: u64,
    #[serde(default, deserialize_with = "payload")]
    data: Vec<u8>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    FunctionEnter,
    FunctionExit,
    FunctionTailExit,
    FunctionEnterArg,
    CustomEvent,
    TypedEvent,
}

fn payload<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    match Tagged::<String>::deserialize(deserializer)? {
        Tagged(text, Some(tag)) if tag.ends_with("binary") => {
            BASE64_STANDARD.decode(text).map_err(D::Error::custom)
        }
        Tagged(text, _) => Ok(text.into()),
    }
}

/// Parses a YAML file of any length. The parser's limits on nesting and aliases stay.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        coerce_quoted_scalars: true,
        ignore_binary_tag_for_string: true,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            max_aliases: 0,
        },
    };
    serde_saphyr::from_reader_with_options(text, options)
}

/// The trace; or its records before the first that is at fault, with that one's offset and fault.
fn parse_intact(text: &[u8]) -> Result<(Trace, Option<(usize, String)>), String> {
    let error = match parse(text) {
        Ok(trace) => return Ok((trace, None)),
        Err(error) => error,
    };
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let lines = lines.take(error.location().map_or(0, |location| location.line() as usize));
    let (mut offset, mut last_item) = (0, 0);
    for line in lines {
        if line.trim_ascii_start().starts_with(b"-") {
            last_item = offset;
        }
        offset += line.len();
    }
    match parse(&text[..last_item]) {
        Ok(trace @ Trace { records: Some(_), .. }) => {
            Ok((trace, Some((last_item, error.to_string()))))
        }
        _ => Err(error.to_string()),
    }
}

pub(super) fn translate(text: &[u8]) -> Result<Translation, String> {
    let (Trace { header, records }, damage) = parse_intact(text)?;
    let mut records = records.unwrap_or_default();
    records.sort_by_key(|record| (record.process, record.thread));
    let typed = records.iter().filter(|record| record.kind == Kind::TypedEvent);
    let types: BTreeSet<_> = typed.map(|record| record.event_type).collect();
    let mut translation = Translation {
        log: Framer::default(),
        origin: YamlOrigin { version: header.version, mode: header.mode, damage },
        names: BTreeMap::new(),
        note_type: (0..=u16::MAX).find(|event_type| !types.contains(event_type)),
    };
    let TraceHeader { constant_tsc, nonstop_tsc, cycle_frequency, .. } = header;
    translation
        .log
        .begin_log(&Header { constant_tsc, nonstop_tsc, ..Header::new(cycle_frequency) }, 0);
    for thread in records.chunk_by(|a, b| (a.process, a.thread) == (b.process, b.thread)) {
        translation.log.set_pid(thread[0].process);
        translation.log.begin_buffer(thread[0].thread, thread[0].cpu, thread[0].tsc);
        thread.iter().try_for_each(|record| translation.encode(record))?;
    }
    Ok(translation)
}

impl Translation {
    fn encode(&mut self, record: &TraceRecord) -> Result<(), String> {
        let &TraceRecord { event_type, func_id, cpu, tsc, ref data, .. } = record;
        self.log.record(Record::NewCpu { cpu, ticks: tsc });
        let action = match record.kind {
            Kind::FunctionEnter => Action::Entry,
            Kind::FunctionExit => Action::Exit,
            Kind::FunctionTailExit => Action::TailExit,
            Kind::FunctionEnterArg => Action::EntryWithArguments,
            Kind::CustomEvent => {
                self.log.record(Record::CustomEvent { delta: 0, payload: data });
                return Ok(());
            }
            Kind::TypedEvent => {
                self.log.record(Record::TypedEvent { delta: 0, event_type, payload: data });
                return Ok(());
            }
        };
        let function = FunctionId::new(func_id).ok_or_else(|| {
            let most = FunctionId::MAX;
            format!("the record with tsc {tsc} has func-id {func_id}, but ids run from 1 to {most}")
        })?;
        if let Some(name) = record.function.as_ref().filter(|name| name.parse() != Ok(func_id)) {
            self.names.entry(function).or_insert_with(|| name.clone());
        }
        if let (Some(cause), Some(event_type)) = (cut(data), self.note_type) {
            let note = Note::Cut { cause, calls: 1 }.to_string();
            self.log.record(Record::TypedEvent { delta: 0, event_type, payload: note.as_bytes() });
        }
        self.log.record(Record::Function { action, function, delta: 0 });
        for &value in record.args.iter().flatten() {
            self.log.record(Record::CallArgument { value, tag: [0; 7] });
        }
        Ok(())
    }
}

fn cut(data: &[u8]) -> Option<Cut> {
    str::from_utf8(data).ok()?.strip_prefix(CUT_PREFIX)?.parse().ok()
}
