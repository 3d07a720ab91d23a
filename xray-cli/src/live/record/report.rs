//! What `xray record` says at the end. It lists the first few processes, and sums up the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytesize::ByteSize;
use xray_analysis::Notice;
use xray_analysis::render::{Count, Text};
use xray_buffers::{Catalog, LogCounts};
use xray_fmt::{Loss, Note};

use crate::live::messages::say;

/// How many logs, errors and untraced processes are listed, of each.
const LISTED: usize = 20;

pub enum Outcome {
    Written(Written),
    /// The process ran no traced function, and has no log.
    Idle(Catalog),
}

pub struct Written {
    number: u64,
    path: PathBuf,
    process: String,
    remarks: Vec<String>,
    counts: LogCounts,
    outlives_command: bool,
}

#[derive(Default)]
pub struct Report {
    /// By number.
    listed: BTreeMap<u64, Written>,
    rest: Totals,
    errors: usize,
    untraced: usize,
    /// Why the first untraced process was.
    pub untraced_reason: Option<String>,
    /// The first process that ran no traced function.
    pub idle: Option<Catalog>,
}

#[derive(Default)]
struct Totals {
    logs: u64,
    records: u64,
    bytes: u64,
    short_calls: u64,
    outliving: u64,
    losses: BTreeMap<Loss, u64>,
}

impl Written {
    pub fn new(
        number: u64,
        path: PathBuf,
        catalog: &Catalog,
        counts: LogCounts,
        outlives_command: bool,
    ) -> Self {
        let process = format!("{} (pid {})", Text(&catalog.program), catalog.pid);
        let remarks = catalog.notes().filter_map(|note| match note {
            Note::Remark(text) => Some(text.to_owned()),
            _ => None,
        });
        Self { number, path, process, remarks: remarks.collect(), counts, outlives_command }
    }

    fn print(&self, table_follows: bool) {
        let Self { path, process, counts, .. } = self;
        let (records, size) = (Count(counts.records, "record"), ByteSize(counts.bytes));
        say(format_args!("wrote {}: {records} of {process}, {size}", path.display()));
        if self.outlives_command {
            say("that process is still running; its log ends where the command did");
        }
        print_gaps(counts.losses().collect(), counts.short_calls, table_follows);
        self.remarks.iter().filter(|_| !table_follows).for_each(|text| say(Notice::Remark(text)));
    }
}

impl Report {
    pub fn add(&mut self, outcome: anyhow::Result<Outcome>) {
        match outcome {
            Ok(Outcome::Written(log)) => {
                self.listed.insert(log.number, log);
                if self.listed.len() > LISTED {
                    self.listed.pop_last().inspect(|(_, log)| self.rest.add(log));
                }
            }
            Ok(Outcome::Idle(catalog)) => _ = self.idle.get_or_insert(catalog),
            Err(error) => {
                self.errors += 1;
                if self.errors <= LISTED {
                    say(format_args!("error: {}", Text(&format!("{error:#}"))));
                }
            }
        }
    }

    /// Says at once that a process runs untraced, so that the user can stop it.
    pub fn add_untraced(&mut self, program: &str, pid: u32, reason: &str) {
        let reason = format!("the program ran untraced: {reason}");
        self.untraced += 1;
        if self.untraced <= LISTED {
            say(format_args!("{} (pid {pid}): {}", Text(program), Text(&reason)));
        }
        self.untraced_reason.get_or_insert(reason);
    }

    /// Names the traced processes that still run, if some of them have no log that says so.
    pub fn print_left_running(&self, pids: &[u32]) {
        let listed = self.listed.values().filter(|log| log.outlives_command).count();
        if pids.len() > listed + self.rest.outliving as usize {
            let first = Vec::from_iter(pids.iter().take(LISTED).map(u32::to_string)).join(", ");
            say(format_args!(
                "the command has left traced processes running (pids: {first}), and their later \
                 calls are in no log; keep a daemon in the foreground, or use `xray attach`"
            ));
        }
    }

    pub fn has_logs(&self) -> bool {
        !self.listed.is_empty()
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// If a table follows, that prints the logs' own notices.
    pub fn print(&self, table_follows: bool) {
        self.listed.values().for_each(|log| log.print(table_follows));
        let Totals { logs, records, bytes, short_calls, outliving, ref losses } = self.rest;
        if logs > 0 {
            let (logs, records) = (Count(logs, "more log"), Count(records, "record"));
            say(format_args!("wrote {logs} beside those: {records}, {}", ByteSize(bytes)));
            if outliving > 0 {
                say(format_args!(
                    "{outliving} of those end with the command, before their process"
                ));
            }
            print_gaps(losses.clone(), short_calls, table_follows);
        }
        for (count, what) in
            [(self.untraced, "ran untraced"), (self.errors, "failed to be recorded")]
        {
            if count > LISTED {
                say(format_args!("{} more of the command's processes {what}", count - LISTED));
            }
        }
    }
}

impl Totals {
    fn add(&mut self, Written { counts, outlives_command, .. }: &Written) {
        self.logs += 1;
        self.records += counts.records;
        self.bytes += counts.bytes;
        self.short_calls += counts.short_calls;
        self.outliving += u64::from(*outlives_command);
        counts.losses().for_each(|(cause, lost)| *self.losses.entry(cause).or_default() += lost);
    }
}

fn print_gaps(losses: BTreeMap<Loss, u64>, short_calls: u64, table_follows: bool) {
    if losses.contains_key(&Loss::SizeLimit) {
        say("the log stopped at its size limit; raise it with --max-size");
    }
    if !table_follows {
        if short_calls > 0 {
            say(format_args!("the threshold left out {}", Count(short_calls, "call")));
        }
        losses.into_iter().for_each(|(cause, records)| say(Notice::Loss(cause, records)));
    }
}
