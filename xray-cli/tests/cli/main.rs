//! Tests of the subcommands that read logs, run as a user runs them.

#[path = "../../../xray-analysis/tests/analysis/builder.rs"]
mod builder;
#[path = "../../../xray-analysis/tests/analysis/model.rs"]
mod model;
#[path = "../../../xray-analysis/tests/analysis/watched.rs"]
mod watched;

mod behaviour;
mod changed_files;
mod clang;
mod cpu_time;
mod folders;
mod hostile_text;
mod llvm;
mod page;
mod page_logs;
mod reports;
mod runs;
mod viewers;
mod whole_programs;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use xray_fmt::{Argument, Cut, Loss, Note};

use crate::builder::Builder;

const XRAY: &str = env!("CARGO_BIN_EXE_xray");

/// Each subcommand that makes a report of one log, in each format that is text.
const TEXT_REPORTS: &[&str] = &[
    "account",
    "account -f csv",
    "account -f json",
    "account --by-thread",
    "account --by-crate",
    "account --by-crate -f csv",
    "account --by-crate -f json",
    "slowest",
    "slowest -f json",
    "replay",
    "events",
    "events -f json",
    "info",
    "info -f json",
    "stack",
    "stack --all",
    "graph -v sum",
    "convert -f yaml",
    "convert -f trace_event",
    "report",
    "flamegraph",
    "flamegraph --by-crate",
];

/// A folder of its own to run commands in.
struct Folder(tempfile::TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One with `bytes` in a file named `log`.
    fn with_log(bytes: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("log", bytes);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    fn run(&self, program: &str, arguments: &str) -> Outcome {
        let output = self
            .command(program, arguments)
            .output()
            .unwrap_or_else(|error| panic!("{program}: {error}"));
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    /// What a command prints, which must succeed.
    fn output(&self, program: &str, arguments: &str) -> String {
        let Outcome { status, stdout, stderr } = self.run(program, arguments);
        assert_eq!(status, Some(0), "{program} {arguments}: {stderr}");
        stdout
    }

    fn xray(&self, arguments: &str) -> String {
        self.output(XRAY, arguments)
    }

    fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.xray(arguments)).unwrap()
    }
}

/// Two requests, the second of which takes `query_time` in its query; and a task on another thread.
fn server(query_time: u64) -> Builder {
    let mut log = Builder::ours(&["app::serve", "app::handle/id", "db::query", "async app::flush"]);
    log.note(1, Note::Remark("only some functions"))
        .note(1, Note::Loss { cause: Loss::Reentered, records: 2 });
    log.thread(10, "server").enter(1000, "app::serve");
    for (id, start, time) in [(1, 2000, 1000), (2, 5000, query_time)] {
        log.enter_with(start, "app::handle", &[Argument::Unsigned(id)])
            .event(start + 100, format!("GET /{id}"));
        log.call(start + 200, start + 200 + time, "db::query")
            .exit(start + 500 + time, "app::handle");
    }
    log.cut(10_000 + query_time, Cut::End, "app::serve");
    log.thread(11, "flusher").poll(3000, "app::flush", 3000, 0).tail_exit(3100, "app::flush");
    log.poll(8000, "app::flush", 3000, 1).event(8100, [0xff, 0]).exit(8200, "app::flush");
    log
}
