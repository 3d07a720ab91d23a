//! `xray record`: runs a command, and writes a log of each traced process that it starts.
//!
//! The processes record into memory that is shared with this one, so their last records are here
//! however they end. The main thread waits for the command, one thread admits processes, and a few
//! more write all the logs.

pub mod child;
pub mod listener;
pub mod process;
mod random;
mod recording;
mod report;
mod run;
mod schedule;
mod session;
mod signals;
pub mod witness;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{Args as _, FromArgMatches};
use xray_analysis::render::{Count, Text};
use xray_buffers::protocol::record::Retention;
use xray_buffers::{Arena, Catalog};
use xray_fmt::Note;

use self::child::Child;
use self::listener::Listener;
use self::report::Report;
use self::run::{Output, Run};
use super::flags::{FilterArgs, MaxSizeArgs};
use super::messages::say;
use crate::commands::account;

const NOTHING_TRACED: &str = "nothing was recorded, since the command ran no program with a traced \
    function that reached `xray record`: build it with `cargo xray build`, or put #[xray] on some \
    functions that it uses, and pass XRAY_RECORD on if it clears the environment";
const FAILED_FIRST: &str =
    "nothing was recorded, since the command failed and ran no program with a traced function";
const UNREADABLE: &str = "nothing was recorded, since no process's buffers could be read";

/// Runs a command and records its traced functions
///
/// The first process that records a call gets the log that is named. Any other gets one with its
/// pid before the extension. The exit status is the command's, or 1 if that succeeds and recording
/// fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xray record -o run.xray -- ./server --port 8080
  xray record --last 64MB --threshold 50us -F 'db::*, !ping' -- ./server
  xray record --account -- cargo run --release")]
pub struct Args {
    /// The log to write
    #[arg(short, long, value_name = "LOG", default_value = "run.xray")]
    output: PathBuf,
    #[command(flatten)]
    size: MaxSizeArgs,
    /// Keep only the recent past, from 256KiB to 1GiB of it, and write that when the process ends
    #[arg(long, value_name = "SIZE", conflicts_with = "max_size")]
    last: Option<ByteSize>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Then print the table of `xray account` for the run
    #[arg(long)]
    account: bool,
    /// Then say on standard error where the time went, and what to type next
    #[arg(long, conflicts_with = "account")]
    summary: bool,
    /// The command, with its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let listener = Listener::bind(self.retention()?, self.filter.to_filter())?;
        let run = Run::new(&self.output)?;
        let child = match Child::spawn(&self.command, &listener.invitation) {
            Ok(child) => child,
            Err(error) => return Ok(child::report_unstartable(&self.command[0], &error)),
        };
        let pid = child.pid();
        let (status, mut report) = session::record_while(&listener, &run, || child.wait())?;
        let left_running = process::with_memfd(&listener.invitation.socket_name);
        drop(listener);

        report.print(self.account || self.summary);
        report.print_left_running(&left_running);
        let is_refused = !report.has_logs() && report.untraced_reason.is_some();
        let mut result = Ok(());
        if let Some(unused) = run.finish() {
            let catalog = self.explain_nothing(&mut report, pid, status);
            result = self.keep_or_write_empty_log(&run, unused, catalog);
        } else if self.account && report.has_logs() {
            result = self.print_account(&[]);
        } else if self.summary && report.has_logs() {
            result = self.print_summary();
        }
        let result = result.inspect_err(|error| say(format_args!("error: {error:#}")));
        let has_failed = is_refused || report.has_errors() || result.is_err();
        Ok(if status == 0 && has_failed { ExitCode::FAILURE } else { status.into() })
    }

    fn print_summary(&self) -> Result<()> {
        // Standard output is the program's, and may be a pipe or a file.
        rustix::stdio::dup2_stdout(std::io::stderr())?;
        self.print_account(&["--sort=self", "--top=15"])?;
        let log = self.output.to_string_lossy();
        let log = Text(&shell_words::quote(&log)).to_string();
        say(format_args!(
            "next:\n  xray slowest {log} -F FUNCTION    the slowest calls of a function, and why\n  \
             xray account {log} --by-crate     the time in each crate\n  \
             xray report {log} --open          all of it, in the browser"
        ));
        Ok(())
    }

    fn print_account(&self, options: &[&str]) -> Result<()> {
        let words = ["account"].iter().chain(options).chain(&["--"]).map(OsString::from);
        let words = words.chain([self.output.clone().into()]);
        let command = account::Args::augment_args(clap::Command::new("account"));
        account::Args::from_arg_matches(&command.try_get_matches_from(words)?)?.run()
    }

    fn retention(&self) -> Result<Retention> {
        let Some(size) = self.last else {
            return Ok(Retention::Stream { max_size: self.size.max_size.0 });
        };
        let [least, most] =
            [Arena::MEMORY.start(), Arena::MEMORY.end()].map(|it| ByteSize(*it as u64 / 2));
        ensure!((least..=most).contains(&size), "--last must be from {least} to {most}");
        Ok(Retention::Flight { memory: 2 * size.0 as usize })
    }

    /// Says why nothing was recorded, and returns the catalog for a log that says so too.
    fn explain_nothing(&self, report: &mut Report, pid: u32, status: u8) -> Catalog {
        if let Some(catalog) = report.idle.take() {
            let functions = catalog.notes().filter(|note| matches!(note, Note::Function { .. }));
            let functions = Count(functions.count() as u64, "traced function");
            let program = Text(&catalog.program);
            say(format_args!(
                "nothing was recorded: {program} has {functions}, and ran none that was asked for"
            ));
            return catalog;
        }
        let reason = report.untraced_reason.as_deref().unwrap_or_else(|| {
            let reason = match status {
                _ if report.has_errors() => UNREADABLE,
                0 => NOTHING_TRACED,
                _ => FAILED_FIRST,
            };
            say(reason);
            reason
        });
        let mut catalog = Catalog::new(pid, self.command[0].to_string_lossy().into_owned());
        catalog.add(Note::Remark(reason));
        catalog
    }

    fn keep_or_write_empty_log(
        &self,
        run: &Run,
        mut output: Output,
        catalog: Catalog,
    ) -> Result<()> {
        let path = self.output.display();
        if run.has_earlier_log {
            say(format_args!("nothing was recorded, so {path} is still the earlier log"));
        } else {
            output.write(|file| file.write_all(&xray_buffers::empty_log(&run.mark(catalog))))?;
            say(format_args!("wrote {path}, with no records"));
        }
        Ok(())
    }
}
