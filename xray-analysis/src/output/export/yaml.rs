//! Traces and instrumentation maps in the YAML of `llvm-xray`.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use xray_fmt::{Action, Format, FunctionId};

use super::records::{function_record, header, quoted_names, raw_value};
use crate::Error;
use crate::log::yaml::CUT_PREFIX;
use crate::log::{InstrumentationMap, LIBRARY_COMMENT, MapSled, SledKind};
use crate::output::json;
use crate::output::text::is_unsafe;
use crate::walk::{ItemKind, View};

/// Text from a log as a scalar. JSON's escapes are YAML's too.
fn quote(text: &str) -> Vec<u8> {
    if text.contains(is_unsafe) {
        json::string(text)
    } else {
        format!("'{}'", text.replace('\'', "''")).into()
    }
}

/// Writes a YAML trace. The `data` of an exit that ends a cut call says so, unless the lack of its
/// entry does.
pub fn yaml(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let (log, header) = (view.log(), header(view.log()));
    let first = log.sources().first();
    let (version, mode) = match first.map(|source| (&source.yaml, source.format)) {
        Some((Some(origin), _)) => (origin.version, origin.mode),
        Some((None, Format::Fdr { version })) => (version, 1),
        Some((None, Format::Basic { version, .. })) => (version, 0),
        None => (1, 0),
    };
    writeln!(out, "---\nheader:\n  version:         {version}\n  type:            {mode}")?;
    writeln!(out, "  constant-tsc:    {}", header.constant_tsc)?;
    writeln!(out, "  nonstop-tsc:     {}", header.nonstop_tsc)?;
    writeln!(out, "  cycle-frequency: {}\nrecords:", header.frequency)?;

    let names = quoted_names(log, quote);
    view.write_records(out, by_time, |out, time, item| {
        let record = function_record(&item.kind);
        let event_type =
            if let ItemKind::Event(event) = &item.kind { event.event_type } else { None };
        let kind = match (record.map(|record| record.0), event_type) {
            (Some(Action::Entry), _) => "function-enter",
            (Some(Action::EntryWithArguments), _) => "function-enter-arg",
            (Some(Action::Exit), _) => "function-exit",
            (Some(Action::TailExit), _) => "function-tail-exit",
            (None, Some(_)) => "typed-event",
            (None, None) => "custom-event",
        };
        let arguments = record.map_or(&[][..], |record| record.2);
        out.put("  - { type: ").number(event_type.unwrap_or(0)).put(", func-id: ");
        match record {
            Some((_, function, _)) => out
                .number(log.function(function).id.get())
                .put(", function: ")
                .put(&names[function.get()]),
            None => out.put("0, function: ''"),
        };
        for (index, &argument) in arguments.iter().enumerate() {
            out.put(if index == 0 { ", args: [ " } else { ", " }).number(raw_value(argument));
        }
        out.put(if arguments.is_empty() { ", cpu: " } else { " ], cpu: " }).number(item.cpu);
        let thread = log.thread(item.thread);
        for (key, id) in [(", thread: ", thread.id), (", process: ", thread.pid)] {
            if id != 0 {
                out.put(key).number(id);
            }
        }
        out.put(", kind: ").put(kind).put(", tsc: ").number(time).put(", data: ");
        match item.kind {
            ItemKind::Event(event) => match str::from_utf8(event.payload) {
                Ok(text) => out.put(quote(text)),
                Err(_) => out.put("!!binary ").put(BASE64_STANDARD.encode(event.payload)),
            },
            ItemKind::Exit { cut: Some(cut), has_entry_record: true, .. } => {
                out.put(quote(&format!("{CUT_PREFIX}{cut}")))
            }
            _ => out.put("''"),
        };
        out.put(" }\n");
    })?;
    Ok(writeln!(out, "...")?)
}

/// Writes a map as YAML. Its functions have their names if `symbolize` is set.
pub fn yaml_map(out: &mut dyn Write, map: &InstrumentationMap, symbolize: bool) -> io::Result<()> {
    let symbols = map.symbols(|_| symbolize);
    if map.is_library() {
        writeln!(out, "{LIBRARY_COMMENT}")?;
    }
    writeln!(out, "---")?;
    for sled in map.sleds() {
        let (_, kind) = SledKind::ALL[sled.kind as usize];
        let MapSled { id, address, function, always_instrument, .. } = sled;
        write!(out, "- {{ id: {id}, address: {address:#X}, function: {function:#X}, ")?;
        write!(out, "kind: {kind}, always-instrument: {always_instrument}, function-name: ")?;
        let name = FunctionId::new(sled.id).and_then(|id| symbols.get(&id)?.name.as_deref());
        out.write_all(&quote(name.unwrap_or_default()))?;
        match sled.version {
            0 => writeln!(out, " }}")?,
            version => writeln!(out, ", version: {version} }}")?,
        }
    }
    writeln!(out, "...")
}
