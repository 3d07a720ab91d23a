//! Builds the programs that the cases run.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const CLANG: [&str; 5] = [
    "-std=c++20",
    "-fxray-instrument",
    "-fxray-ignore-loops",
    "-fxray-instruction-threshold=10000",
    "-Wl,--wrap=_ZN6__xray24probeRequiredCPUFeaturesEv,--wrap=_ZN6__xray15getTSCFrequencyEv",
];
/// Where the TSC's frequency is not published, XRay falls back on a slower clock. These keep it on
/// the path that it takes on bare metal.
const ON_THE_TSC: &str = r#"
extern "C" bool __wrap__ZN6__xray24probeRequiredCPUFeaturesEv() { return true; }
extern "C" unsigned long __wrap__ZN6__xray15getTSCFrequencyEv() { return 2500000000; }
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Debug,
    /// The same with the runtime optimised.
    Advised,
    Release,
}

impl Profile {
    /// Where its programs go, from cargo and from clang alike.
    fn directory(self) -> PathBuf {
        Path::new(HERE).join("target").join(if self == Self::Debug { "debug" } else { self.name() })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Debug => "dev",
            Self::Advised => "advised",
            Self::Release => "release",
        }
    }
}

/// Where the programs are written and run.
pub fn scratch() -> PathBuf {
    Path::new(HERE).join("target/scratch")
}

pub fn workspace() -> PathBuf {
    Path::new(HERE).join("../..")
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// `cargo build`, with everything going to one directory.
pub fn build(package: &Path, profile: Profile, arguments: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(package).env("CARGO_TARGET_DIR", Path::new(HERE).join("target"));
    output_of(cargo.args(["build", "--profile", profile.name()]).args(arguments))?;
    Ok(profile.directory())
}

/// The directory with `ours` and `peers`, and `xray` too if it is that of release builds.
pub fn rust(profile: Profile) -> Result<PathBuf> {
    build(&workspace(), Profile::Release, &["--bin", "xray"])?;
    build(Path::new(HERE), profile, &["--bin", "ours", "--bin", "peers"])
}

/// The example service with its sleds compiled out, and the directory with the ordinary one.
pub fn shops() -> Result<(PathBuf, PathBuf)> {
    let (workspace, without_sleds) = (workspace(), scratch().join("shop-without-sleds"));
    let directory =
        build(&workspace, Profile::Release, &["-p", "xray-shop", "--features", "compile-out"])?;
    std::fs::create_dir_all(scratch())?;
    std::fs::copy(directory.join("shop"), &without_sleds)?;
    build(&workspace, Profile::Release, &["-p", "xray-shop"])?;
    Ok((without_sleds, rust(Profile::Release)?))
}

/// The example service with dial9 in place of its sleds. It is a package of its own, since all its
/// dependencies need a flag, and it starts from the versions that the workspace has locked.
pub fn shop_with_dial9() -> Result<PathBuf> {
    let (directory, workspace) = (scratch().join("shop-with-dial9"), workspace());
    let shop = std::fs::read_to_string(workspace.join("examples/shop/src/bin/shop.rs"))?;
    let (before, after) = shop.split_once("#[tokio::main]").context("the shop has no main")?;
    let main = format!("{before}#[dial9::main(config = dial9::recorder_from_env)]{after}");
    write_if_new(&directory.join("src/main.rs"), &main)?;
    let manifest = include_str!("../dial9.toml").replace("../..", &format!("{HERE}/../.."));
    write_if_new(&directory.join("Cargo.toml"), &manifest)?;
    std::fs::copy(workspace.join("Cargo.lock"), directory.join("Cargo.lock"))?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&directory).env("RUSTFLAGS", "--cfg tokio_unstable");
    output_of(cargo.args(["build", "--release", "--target-dir", "target"]))?;
    Ok(directory.join("target/release/shop-with-dial9"))
}

/// Writes a package with this benchmark's dependencies, at their locked versions.
pub fn package(name: &str, main: &str) -> Result<PathBuf> {
    let directory = scratch().join(name);
    let manifest = include_str!("../Cargo.toml").replace("runtime-bench", name);
    write_if_new(
        &directory.join("Cargo.toml"),
        &manifest.replace("../..", &format!("{HERE}/../..")),
    )?;
    write_if_new(&directory.join("src/main.rs"), main)?;
    std::fs::copy(Path::new(HERE).join("Cargo.lock"), directory.join("Cargo.lock"))?;
    Ok(directory)
}

pub fn write_if_new(path: &Path, text: &str) -> Result<()> {
    if std::fs::read_to_string(path).ok().as_deref() != Some(text) {
        std::fs::create_dir_all(path.parent().context("no directory")?)?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

/// `line` for each number below `count`, with the number in place of each `#N`.
pub fn numbered(count: usize, line: &str) -> String {
    (0..count).fold(String::new(), |mut text, number| {
        let _ = writeln!(text, "{}", line.replace("#N", &number.to_string()));
        text
    })
}

/// Builds a C++ program with LLVM XRay.
pub fn clang(name: &str, source: &str, profile: Profile) -> Result<PathBuf> {
    let (path, output) = (scratch().join(format!("{name}.cc")), profile.directory().join(name));
    write_if_new(&path, &[source, ON_THE_TSC].concat())?;
    let level = if profile == Profile::Release { "-O2" } else { "-O0" };
    output_of(Command::new("clang++-22").args(CLANG).args([level, "-o"]).args([&output, &path]))?;
    Ok(output)
}

/// An object file of `source`, and the flags that link it and LLVM's runtime into a Rust program.
pub fn llvm_starter(source: &str) -> Result<(PathBuf, String)> {
    let (path, object) = (scratch().join("starter.cc"), scratch().join("starter.o"));
    write_if_new(&path, &[source, ON_THE_TSC].concat())?;
    output_of(
        Command::new("clang++-22").args(["-O2", "-fPIC", "-c", "-o"]).args([&object, &path]),
    )?;
    let library = |name| {
        output_of(
            Command::new("clang++-22").arg(format!("-print-file-name=libclang_rt.{name}-x86_64.a")),
        )
    };
    let libraries =
        [library("xray")?, library("xray-fdr")?].map(|it| it.trim().to_owned()).join(" ");
    Ok((
        object,
        format!("-Wl,--whole-archive {libraries} -Wl,--no-whole-archive {} -lstdc++ -lc", CLANG[4]),
    ))
}

/// Cargo, with the words of `line`, for a package from crates.io.
pub fn cargo_in(package: &Path, line: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(line.split_whitespace()).current_dir(package);
    cargo
        .env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback")
        .env_remove("CARGO_TARGET_DIR");
    cargo
}

/// A fresh copy of a package's source, which is built with the latest versions of its dependencies.
pub fn fetch(package: &str, version: &str) -> Result<PathBuf> {
    std::fs::create_dir_all(scratch())?;
    output_of(&mut cargo_in(&scratch(), &format!("info {package}@{version}")))?;
    let unpack = "rm -rf $0 &&
        tar -xzf \"$(ls \"${CARGO_HOME:-$HOME/.cargo}\"/registry/cache/*/$0.crate | head -n 1)\" &&
        cd $0 && rm -f Cargo.lock && printf '\\n[workspace]\\n' >>Cargo.toml";
    let name = format!("{package}-{version}");
    output_of(Command::new("sh").args(["-c", unpack, &name]).current_dir(scratch()))?;
    Ok(scratch().join(name))
}
