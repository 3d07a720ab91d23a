//! Runs a part of a test in a process and a directory of its own.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use crate::Trace;

/// Set in the child process, to the path of [`ChildTest::started`].
const INSIDE: &str = "XRAY_TEST_INSIDE";
/// The exit status of a child that [`faster_than`] has ended.
const DELAYED: i32 = 75;
/// How often such a child is run before the test fails.
const ATTEMPTS: usize = 20;

/// A program for one test: the test's own executable, run as far as [`Sandbox::new`].
pub struct Sandbox {
    directory: TempDir,
    test: Arc<ChildTest>,
}

/// The test that child processes run. libtest exits with success when a name matches no test, so
/// dropping this fails unless some child has reached its program.
struct ChildTest {
    name: String,
    /// Empty until a child reaches its program.
    started: NamedTempFile,
}

impl Drop for ChildTest {
    fn drop(&mut self) {
        let has_run = self.started.as_file().metadata().is_ok_and(|file| file.len() > 0);
        assert!(has_run || std::thread::panicking(), "no child ran the test `{}`", self.name);
    }
}

impl Sandbox {
    /// In the new process, this runs `program` and exits. It must come first in the test.
    pub fn new(program: impl FnOnce()) -> Self {
        if let Some(started) = std::env::var_os(INSIDE) {
            std::fs::File::options().write(true).open(started).unwrap().write_all(b".").unwrap();
            program();
            std::process::exit(0);
        }
        let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let started = NamedTempFile::new().unwrap();
        // The child may run as another user.
        started.as_file().set_permissions(PermissionsExt::from_mode(0o622)).unwrap();
        Self { directory: TempDir::new().unwrap(), test: Arc::new(ChildTest { name, started }) }
    }

    /// Runs `program`, which must succeed.
    pub fn run(program: impl FnOnce()) -> Self {
        let sandbox = Self::new(program);
        sandbox.succeed(&mut sandbox.command(&[]));
        sandbox
    }

    /// Runs `command`, which must succeed. If [`faster_than`] ends the program, this empties the
    /// directory and runs the command again.
    #[track_caller]
    pub fn succeed(&self, command: &mut Command) -> Output {
        for _ in 0..ATTEMPTS {
            let output = output_of(command);
            if output.status.code() != Some(DELAYED) {
                return assert_success(command, output);
            }
            std::fs::remove_dir_all(&self.directory).unwrap();
            std::fs::create_dir(&self.directory).unwrap();
        }
        panic!("{command:?}: work that should be quick was slow {ATTEMPTS} times");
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
            &self.test.name,
            "--include-ignored",
            "--nocapture",
        ];
        let words = [wrapper, &test].concat();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env(INSIDE, self.test.started.path())
            .current_dir(&self.directory);
        command
    }

    /// The command that runs the program under `xray record`, with these options.
    pub fn record(&self, options: &[&str]) -> Command {
        self.command(&[&[xray_command(), "record"], options, &["--"]].concat())
    }

    /// The same under `xray watch`, whose folder is `watched`.
    pub fn watch(&self, options: &[&str]) -> Command {
        self.command(&[&[xray_command(), "watch", "-o", "watched"], options, &["--"]].concat())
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

/// Runs `work` in a sandbox's program whose test needs it to take less than `limit`. A busy machine
/// can delay any work, so if it takes longer the program ends, and [`Sandbox::succeed`] reruns it.
pub fn faster_than<R>(limit: Duration, work: impl FnOnce() -> R) -> R {
    let start = Instant::now();
    let result = work();
    if start.elapsed() >= limit {
        std::process::exit(DELAYED);
    }
    result
}

/// Runs `command`, which must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = output_of(command);
    assert_success(command, output)
}

fn output_of(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

#[track_caller]
fn assert_success(command: &Command, output: Output) -> Output {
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
    // With a test among the targets, dependencies get the features that they have been built with.
    let targets = ["--bin", program, "--test", "layers"];
    succeed(cargo().args(["build", "--workspace", "--profile", profile]).args(targets));
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(2).unwrap().join(program).to_str().unwrap().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_runs_no_test_fails_the_sandbox() {
        let misnamed = std::thread::Builder::new().name("no_such_test".into());
        let panic = misnamed.spawn(|| drop(Sandbox::run(|| ()))).unwrap().join().unwrap_err();
        assert_eq!(panic.downcast_ref::<String>().unwrap(), "no child ran the test `no_such_test`");
    }

    #[test]
    fn a_delayed_program_runs_again_in_an_empty_directory() {
        let sandbox = Sandbox::new(|| {
            if std::fs::exists("delay").unwrap() {
                faster_than(Duration::ZERO, || ());
            }
            std::fs::write("done", "").unwrap();
        });
        std::fs::write(sandbox.path("delay"), "").unwrap();
        sandbox.succeed(&mut sandbox.command(&[]));
        assert!(sandbox.path("done").exists() && !sandbox.path("delay").exists());
    }
}
