//! `xray ps`.

use std::io::{self, Write};

use anyhow::Result;
use xray_analysis::render::Text;
use xray_buffers::remote::Request;

use super::connection::{Connection, listeners};
use super::say;

/// Lists the programs that listen for `xray attach` and `xray top`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xray ps")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut rows = Vec::new();
        for listener in listeners()? {
            let Some(mut connection) = Connection::to(&listener, &Request::Describe)? else {
                continue;
            };
            let fields = connection
                .answer(&mut io::sink())
                .map(|it| <[String; 3]>::try_from(it).unwrap_or_default());
            rows.push((
                listener.pid,
                fields.unwrap_or_else(|error| ["?".into(), "?".into(), error.to_string()]),
            ));
        }
        if rows.is_empty() {
            say(
                "no program listens; have one call `xray_rt::listen()`, or start it with XRAY_OPTIONS=listen=true",
            );
            return Ok(());
        }
        let mut out = io::stdout();
        writeln!(out, "    pid  functions      on  program")?;
        for (pid, fields) in rows {
            let [functions, patched, program] = fields.map(|field| Text(&field).to_string());
            writeln!(out, "{pid:7}  {functions:>9}  {patched:>6}  {program}")?;
        }
        Ok(())
    }
}
