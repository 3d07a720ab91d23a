//! Builds programs against the runtime with any flags, as a user's build would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::{Trace, cargo, succeed, xray_command};

/// A path under the `tests` package.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A directory in `target` that lasts from one run of the tests to the next.
pub fn build_cache(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp").join(name)
}

/// An optimised `xray-rt`, with the bitcode that LTO needs.
fn runtime() -> &'static Path {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = build_cache("runtime");
        let mut build = cargo();
        build.env("CARGO_TARGET_DIR", &target).env("RUSTFLAGS", "-Cembed-bitcode=yes");
        succeed(build.args(["build", "--release", "-p", "xray-rt"]));
        target.join("release")
    });
    &DIRECTORY
}

/// The flags that give rustc that `xray-rt`.
pub fn runtime_flags() -> [String; 2] {
    let runtime = runtime().display();
    [format!("--extern=xray_rt={runtime}/libxray_rt.rlib"), format!("-Ldependency={runtime}/deps")]
}

/// A directory to build and run programs in.
pub struct Workshop(TempDir);

impl Default for Workshop {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Workshop {
    /// A path in the directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command that runs in the directory.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }

    /// The command that compiles `file` with `flags`. A first line `// edition N` sets the edition.
    pub fn compiler(&self, compiler: &str, file: &Path, flags: &str) -> Command {
        let text = std::fs::read_to_string(file).unwrap();
        let edition = text.lines().next().unwrap().strip_prefix("// edition ").unwrap_or("2024");
        let mut command = self.command(compiler);
        command.arg(file).args(flags.split_whitespace()).args(["-L", "."]);
        if !flags.contains("--edition") {
            command.args(["--edition", edition]);
        }
        command.args(runtime_flags());
        command
    }

    /// Compiles `file`, which must succeed.
    #[track_caller]
    pub fn rustc(&self, file: &Path, flags: &str) {
        succeed(&mut self.compiler("rustc", file, flags));
    }

    /// Runs the program `name` with tracing off and then on, and opens the log.
    #[track_caller]
    pub fn trace(&self, name: &str) -> Trace {
        let program = self.path(name);
        succeed(&mut self.command(&program));
        succeed(self.command(xray_command()).arg("record").arg(&program));
        Trace::open(&self.path("run.xray"), &program)
    }
}
