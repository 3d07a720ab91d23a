//! What `cargo xray` costs programs from crates.io, beside LLVM's runtime in the same binary.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::median;
use crate::programs::{self, Profile, output_of};

const ROUNDS: usize = 7;
/// What only redb's own benchmarks depend on. RocksDB alone takes longer to build than all the rest.
const UNUSED: &str = "byte-unit comfy-table ctrlc env_logger fjall heed io-uring rocksdb sanakirja sanakirja-core sled";

struct Program {
    package: &'static str,
    version: &'static str,
    /// Cargo's options for it.
    options: &'static str,
    /// The source of an example named `load`, if the package has no program that can be given load.
    load: Option<&'static str>,
    /// Cargo's options for its tests.
    tests: &'static str,
    executable: &'static str,
    arguments: &'static [&'static str],
}

const PROGRAMS: [Program; 5] = [
    Program {
        package: "ripgrep",
        version: "14.1.1",
        options: "",
        load: None,
        tests: "--tests",
        executable: "rg",
        arguments: &[
            "-j1",
            "--sort=path",
            "-n",
            r"\b[a-z]+_[a-z]+\(",
            "/usr/include",
            "/usr/include",
            "/usr/include",
            "/usr/include",
            "/usr/include",
        ],
    },
    Program {
        package: "mini-redis",
        version: "0.4.1",
        options: "",
        load: Some(include_str!("../whole/mini-redis.rs")),
        tests: "--tests",
        executable: "examples/load",
        arguments: &[],
    },
    Program {
        package: "redb",
        version: "2.6.3",
        options: "",
        load: Some(include_str!("../whole/redb.rs")),
        // The package lacks what its other test needs.
        tests: "--lib --test=basic_tests --test=integration_tests --test=multi*",
        executable: "examples/load",
        arguments: &[],
    },
    Program {
        package: "jaq",
        version: "2.3.0",
        options: "--no-default-features",
        load: None,
        tests: "--tests",
        executable: "jaq",
        arguments: &[
            "-n",
            "[range(600000) | {k: (. * 7919 % 1000 | tostring), v: .}] | group_by(.k) | map(map(.v) | add) | max",
        ],
    },
    Program {
        package: "pulldown-cmark",
        version: "0.13.0",
        options: "",
        load: None,
        tests: "--tests",
        executable: "pulldown-cmark",
        // One large file would time how quickly the system supplies memory.
        arguments: &["../manuals.md"; 24],
    },
];

/// The time of a clean build, and whether each program passes its own tests while it is traced.
pub fn print_builds(filter: &str) -> Result<()> {
    let tools = Tools::new()?;
    println!(
        "| program | CPU time of a release build | with `cargo xray` | its tests that pass while traced | fail |"
    );
    println!("|---|--:|--:|--:|--:|");
    for program in chosen(filter) {
        let source = program.source()?;
        // There is no such program, but the runtime and the downloads come first.
        program.cargo(&tools, true, "build --bin=none")?.output()?;
        output_of(&mut programs::cargo_in(&source, "fetch"))?;
        output_of(&mut programs::cargo_in(&source, "clean"))?;
        let [plain, traced] = [false, true].map(|traced| {
            let before = children_seconds();
            program.build(&tools, traced).map(|_| children_seconds() - before)
        });
        let (plain, traced) = (plain?, traced?);
        let tests = program
            .cargo(&tools, true, &format!("test --no-fail-fast {}", program.tests))?
            .output()?;
        fs::write(source.join("tests.txt"), [&tests.stdout[..], &tests.stderr].concat())?;
        let results = String::from_utf8_lossy(&tests.stdout);
        let [pass, fail] = ["... ok", "... FAILED"]
            .map(|end| results.lines().filter(|it| it.ends_with(end)).count());
        println!(
            "| {} | {plain:.0} s | {:.2} | {pass} | {fail} |",
            program.package,
            traced / plain
        );
    }
    println!();
    Ok(())
}

/// `filter` has the names of programs, or is empty for all.
fn chosen(filter: &str) -> impl Iterator<Item = &Program> {
    PROGRAMS.iter().filter(move |it| filter.is_empty() || filter.contains(it.package))
}

pub fn print(filter: &str) -> Result<()> {
    let tools = Tools::new()?;
    println!(
        "| program | plain | off | `xray record` | dropped | budget off | LLVM XRay | of LLVM's added time | calls | LLVM's count |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for program in chosen(filter) {
        let (source, log) = (program.source()?, programs::scratch().join("whole.xray"));
        let (plain, traced) = (program.build(&tools, false)?, program.build(&tools, true)?);
        let command = |executable: &Path, recording: Option<&str>, llvm: Option<&str>| {
            let mut command =
                Command::new(if recording.is_some() { &tools.xray } else { executable });
            if let Some(options) = recording {
                command
                    .args(["record", "-o"])
                    .arg(&log)
                    .args(options.split_whitespace())
                    .arg("--")
                    .arg(executable);
            }
            command
                .args(program.arguments)
                .envs(llvm.map(|mode| ("LLVM_XRAY", mode)))
                .current_dir(&source);
            command
        };
        let expected = run(&mut command(&plain, None, None))?.stdout;
        let seconds = |command: &mut Command| -> Result<f64> {
            let _ = fs::remove_file(&log);
            let (start, output) = (Instant::now(), run(command)?);
            let seconds = start.elapsed().as_secs_f64();
            ensure!(output.stdout == expected, "{command:?} has given other output");
            Ok(seconds)
        };
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let plain = seconds(&mut command(&plain, None, None))?;
            let off = seconds(&mut command(&traced, None, None))?;
            rounds.push([
                plain,
                off / plain,
                seconds(&mut command(&traced, Some(""), None))? / plain,
            ]);
        }
        let [plain, off, recorded] = [0, 1, 2].map(|case| median(rounds.iter().map(|it| it[case])));
        let dropped = tools.count_notes(&log, "dropped")?;
        // Both keep only the recent past, since LLVM's runtime cannot stream.
        let all = seconds(&mut command(&traced, Some("--budget=off --last=1MiB"), None))? / plain;
        let llvm = seconds(&mut command(&traced, None, Some("fdr")))? / plain;
        seconds(&mut command(&traced, Some("--budget=off --threshold=1h"), None))?;
        let calls = tools.count_calls(&log)?;
        let counted = String::from_utf8(run(&mut command(&traced, None, Some("count")))?.stderr)?;
        println!(
            "| {} | {plain:.2} s | {off:.3} | {recorded:.3} | {dropped} | {all:.2} | {llvm:.2} | {:.2} | {calls} | {} |",
            program.package,
            (all - 1.0) / (llvm - 1.0),
            tools.sum_llvms_counts(&counted, &traced)?,
        );
    }
    println!();
    Ok(())
}

struct Tools {
    xray: PathBuf,
    /// Links LLVM's runtime in too, and then what starts it, since constructors run in that order.
    linker: PathBuf,
}

impl Tools {
    fn new() -> Result<Self> {
        let directory =
            programs::build(&programs::workspace(), Profile::Release, &["-p", "xray-cli"])?;
        let (object, flags) = programs::llvm_starter(include_str!("../whole/llvm.cc"))?;
        let linker = programs::scratch().join("link-llvm-too");
        programs::write_if_new(
            &linker,
            &format!("#!/bin/sh\nexec cc \"$@\" {flags} '{}'\n", object.display()),
        )?;
        fs::set_permissions(&linker, fs::Permissions::from_mode(0o755))?;
        let manuals = fs::read_dir(programs::workspace().join("docs"))?
            .filter_map(|it| fs::read_to_string(it.ok()?.path()).ok());
        let manuals = String::from_iter(manuals);
        programs::write_if_new(
            &programs::scratch().join("manuals.md"),
            &manuals.repeat(1_000_000 / manuals.len()),
        )?;
        Ok(Self { xray: directory.join("xray"), linker })
    }

    fn count_notes(&self, log: &Path, keyword: &str) -> Result<usize> {
        let keyword = format!("{keyword}\t");
        Ok(fs::read(log)?.windows(keyword.len()).filter(|it| *it == keyword.as_bytes()).count())
    }

    /// `counts` has an id and a count on each line. `cargo xray` leaves the allocator's shims out.
    fn sum_llvms_counts(&self, counts: &str, executable: &Path) -> Result<u64> {
        let map = output_of(Command::new(&self.xray).args(["extract", "-s"]).arg(executable))?;
        let shims = Vec::from_iter(map.lines().filter(|sled| sled.contains("__rustc::")));
        let is_shim = |id| shims.iter().any(|sled| sled.contains(&format!("id: {id},")));
        let counts = counts.lines().filter_map(|line| line.split_once(' '));
        counts.filter(|&(id, _)| !is_shim(id)).map(|(_, count)| Ok(count.parse::<u64>()?)).sum()
    }

    fn count_calls(&self, log: &Path) -> Result<u64> {
        let table = output_of(Command::new(&self.xray).args(["account", "-f", "csv"]).arg(log))?;
        let count =
            |row: &str| Ok(row.split(',').nth(1).context("a row is cut short")?.parse::<u64>()?);
        table.lines().skip(1).map(count).sum()
    }
}

impl Program {
    fn source(&self) -> Result<PathBuf> {
        let source = programs::scratch().join(format!("{}-{}", self.package, self.version));
        if !source.exists() {
            programs::fetch(self.package, self.version)?;
            if let Some(load) = self.load {
                programs::write_if_new(&source.join("examples/load.rs"), load)?;
                let manifest = fs::read_to_string(source.join("Cargo.toml"))?;
                let is_used = |table: &&str| {
                    !UNUSED.split(' ').any(|it| table.contains(&format!("dev-dependencies.{it}]")))
                };
                let manifest = String::from_iter(manifest.split_inclusive("\n\n").filter(is_used));
                fs::write(source.join("Cargo.toml"), manifest + "[[example]]\nname = 'load'\n")?;
            }
        }
        Ok(source)
    }

    fn cargo(&self, tools: &Tools, traced: bool, line: &str) -> Result<Command> {
        let mut cargo = programs::cargo_in(
            &self.source()?,
            &format!("{} {line} {}", if traced { "xray" } else { "" }, self.options),
        );
        let path = std::env::var_os("PATH").unwrap_or_default();
        let directories =
            tools.xray.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
        cargo.env("PATH", std::env::join_paths(directories)?);
        cargo.envs(
            traced.then_some(("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", &tools.linker)),
        );
        Ok(cargo)
    }

    fn build(&self, tools: &Tools, traced: bool) -> Result<PathBuf> {
        let line =
            if self.load.is_some() { "build --release --example load" } else { "build --release" };
        output_of(&mut self.cargo(tools, traced, line)?)?;
        let target = if traced { "target/xray/x86_64-unknown-linux-gnu" } else { "target" };
        Ok(self.source()?.join(target).join("release").join(self.executable))
    }
}

fn run(command: &mut Command) -> Result<Output> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}

/// The CPU time of the child processes that have ended. Linux counts it in hundredths of a second.
fn children_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    stat.split(' ').skip(15).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
        / 100.0
}
