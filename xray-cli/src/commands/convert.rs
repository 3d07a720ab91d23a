//! `xray convert`.

use anyhow::Result;
use clap::{ArgAction, ValueEnum};
use xray_analysis::export;

use super::extract::NameArgs;
use crate::reading::ReportArgs;

/// A log in the format of another tool
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray convert run.xray -o run.pftrace                   For ui.perfetto.dev
  xray convert run.xray -o run.parquet                   For DuckDB, ClickHouse or Spark
  xray convert xray-log.app.* -m app -f yaml | less      Every record as text")]
pub struct Args {
    /// What to write [default: by the output's extension, or else raw]
    #[arg(short = 'f', long, alias = "format", value_enum, value_name = "FORMAT")]
    output_format: Option<Format>,
    /// Put all threads in one order of time; with false, write one after another
    #[arg(short, long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    sort: bool,
    /// For llvm-xray's scripts: xray always writes the names that it has
    #[arg(short = 'y', long, hide = true)]
    symbolize: bool,
    #[command(flatten)]
    names: NameArgs,
    #[command(flatten)]
    common: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Perfetto's protobuf trace, for ui.perfetto.dev (.pftrace)
    Perfetto,
    /// A table with a row for each call (.parquet)
    Parquet,
    /// Chrome's trace event JSON (.json)
    #[value(name = "trace_event")]
    TraceEvent,
    /// llvm-xray's YAML trace (.yaml)
    Yaml,
    /// LLVM's basic-mode log, which has no names or events
    Raw,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let extension = self.common.output.file().and_then(|path| path.extension()?.to_str());
        let format = self.output_format.unwrap_or(match extension {
            Some("pftrace" | "perfetto-trace") => Format::Perfetto,
            Some("parquet") => Format::Parquet,
            Some("json") => Format::TraceEvent,
            Some("yaml" | "yml") => Format::Yaml,
            _ => Format::Raw,
        });
        if !matches!(format, Format::TraceEvent | Format::Yaml) {
            self.common.output.refuse_terminal("run.pftrace")?;
        }
        self.common.keeps_mangled_names = self.names.no_demangle;
        self.common.report(|out, view, _| {
            Ok(match format {
                Format::Perfetto => export::perfetto(out, view),
                Format::Parquet => export::parquet(out, view),
                Format::TraceEvent => export::trace_event(out, view, self.sort),
                Format::Yaml => export::yaml(out, view, self.sort),
                Format::Raw => export::basic(out, view, self.sort),
            }?)
        })
    }
}
