//! Builds the programs that the cases run.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const MANY: usize = 10_000;
const CLANG: [&str; 5] = [
    "-std=c++20",
    "-O2",
    "-fxray-instrument",
    "-fxray-ignore-loops",
    "-fxray-instruction-threshold=10000",
];

/// Where the programs are built and run.
pub fn scratch() -> PathBuf {
    Path::new(HERE).join("target/scratch")
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// `cargo build --release`, with everything going to one directory.
pub fn build(package: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let target = Path::new(HERE).join("target");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(package).env("CARGO_TARGET_DIR", &target);
    output_of(cargo.args(["build", "--release"]).args(arguments))?;
    Ok(target.join("release"))
}

/// The directory with `ours`, `peers` and `xray`.
pub fn rust() -> Result<PathBuf> {
    build(&Path::new(HERE).join("../.."), &["--bin", "xray"])?;
    build(Path::new(HERE), &["--bin", "ours", "--bin", "peers"])
}

/// The example service with its sleds compiled out, and the directory with the ordinary one.
pub fn shops() -> Result<(PathBuf, PathBuf)> {
    let (workspace, without_sleds) =
        (Path::new(HERE).join("../.."), scratch().join("shop-without-sleds"));
    let directory = build(&workspace, &["-p", "xray-shop", "--features", "compile-out"])?;
    std::fs::create_dir_all(scratch())?;
    std::fs::copy(directory.join("shop"), &without_sleds)?;
    build(&workspace, &["-p", "xray-shop"])?;
    Ok((without_sleds, rust()?))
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

fn write_if_new(path: &Path, text: &str) -> Result<()> {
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

fn clang(name: &str, source: &str, arguments: &[&str]) -> Result<PathBuf> {
    let (path, output) = (scratch().join(format!("{name}.cc")), scratch().join(name));
    write_if_new(&path, source)?;
    output_of(
        Command::new("clang++-22").args(CLANG).arg(path).args(arguments).arg("-o").arg(&output),
    )?;
    Ok(output)
}

pub fn twin() -> Result<PathBuf> {
    let wrap =
        "-Wl,--wrap=_ZN6__xray24probeRequiredCPUFeaturesEv,--wrap=_ZN6__xray15getTSCFrequencyEv";
    clang("twin", include_str!("../twin.cc"), &[wrap])
}

/// Programs of 10,000 functions that time `patch` or `unpatch`: ours, and LLVM's.
pub fn many_functions() -> Result<(PathBuf, PathBuf)> {
    let functions = numbered(MANY, "#[xray_rt::xray] fn f#N(n: u64) -> u64 { n * 3 + #N }");
    let list = format!("static ALL: [fn(u64) -> u64; {MANY}] = [{}];", numbered(MANY, "f#N,"));
    let main = [include_str!("../toggle/main.rs"), &functions, &list].concat();
    let ours = build(&package("toggle", &main)?, &[])?.join("toggle");

    let function = "[[clang::xray_always_instrument]] long f#N(long n) { return n * 3 + #N; }";
    let list = format!("std::vector<long (*)(long)> all = {{{}}};", numbered(MANY, "f#N,"));
    let main = [include_str!("../toggle/main.cc"), &numbered(MANY, function), &list].concat();
    Ok((ours, clang("toggle-llvm", &main, &[])?))
}
