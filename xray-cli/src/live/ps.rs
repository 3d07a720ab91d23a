//! `xray ps`.

use std::io::{self, Write};

use anyhow::Result;
use xray_analysis::render::Text;
use xray_buffers::protocol::{Reply, Request};

use super::connection::{Connection, listeners, wrong_reply};
use super::messages::say;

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
            let fields = connection.answer(&mut io::sink()).and_then(|reply| match reply {
                Reply::Described { functions, patched, program } => {
                    Ok([functions.to_string(), patched.to_string(), program])
                }
                _ => Err(wrong_reply()),
            });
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
