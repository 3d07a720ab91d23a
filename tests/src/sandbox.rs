//! Runs a part of a test in a process and a directory of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::Trace;

const INSIDE: &str = "XRAY_TEST_INSIDE";

/// A program for one test: the test's own executable, run as far as [`Sandbox::new`].
pub struct Sandbox {
    directory: TempDir,
    test: String,
}

impl Sandbox {
    /// In the new process, this runs `program` and exits. It must come first in the test.
    pub fn new(program: impl FnOnce()) -> Self {
        if std::env::var_os(INSIDE).is_some() {
            program();
            std::process::exit(0);
        }
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        Self { directory: TempDir::new().unwrap(), test }
    }

    /// Runs `program`, which must succeed.
    pub fn run(program: impl FnOnce()) -> Self {
        let sandbox = Self::new(program);
        succeed(&mut sandbox.command(&[]));
        sandbox
    }

    /// The same program, with an empty directory.
    pub fn anew(&self) -> Self {
        Self { directory: TempDir::new().unwrap(), test: self.test.clone() }
    }

    /// The log of `program`, which must succeed, under a stream.
    pub fn streamed(program: impl FnOnce()) -> Trace {
        let sandbox = Self::run(|| {
            let recorder = xray_rt::Recorder::stream("run.xray").start().unwrap();
            program();
            recorder.finish().unwrap();
        });
        sandbox.trace("run.xray")
    }

    /// The command that runs the program, as the last arguments of `wrapper` if there is one.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let executable = std::env::current_exe().unwrap();
        let test = [
            executable.to_str().unwrap(),
            "--exact",
            &self.test,
            "--include-ignored",
            "--nocapture",
        ];
        let words = [wrapper, &test].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env(INSIDE, "1").current_dir(&self.directory);
        command
    }

    /// The command that runs the program under `xray record`, with these options.
    pub fn record(&self, options: &[&str]) -> Command {
        self.command(&[&[xray_command(), "record"], options, &["--"]].concat())
    }

    /// A path in the program's working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Opens and checks a log that the program wrote.
    pub fn trace(&self, name: impl AsRef<Path>) -> Trace {
        Trace::open(&self.path(name), &std::env::current_exe().unwrap())
    }

    /// Opens and checks each log in the program's directory, in the order of their names.
    pub fn traces(&self) -> impl Iterator<Item = Trace> {
        let entries = self.directory.path().read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == "xray"));
        paths.sort();
        paths.into_iter().map(|path| self.trace(path))
    }
}

/// Runs `command`, which must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(20_000)]);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}\n{}",
        output.status,
        stderr(&output)
    );
    output
}

/// What a command wrote to standard error.
pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The cargo that built the tests, in the workspace.
pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command
}

/// The path of the `xray` command.
pub fn xray_command() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| built("xray"));
    &PATH
}

/// The path of a program of the workspace, built as the tests were.
pub fn built(program: &str) -> String {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    succeed(cargo().args(["build", "--workspace", "--bin", program, "--profile", profile]));
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(2).unwrap().join(program).to_str().unwrap().to_owned()
}
