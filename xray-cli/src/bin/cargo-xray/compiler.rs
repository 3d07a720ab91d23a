//! Stands in for `rustc`: adds the flags for sleds, the runtime, and the stand-in for the linker.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::settings::{COMPILING, LINKING, RUNTIME_CRATES, Settings};
use crate::{linker, process};

/// A program can have the runtime among its own dependencies. The code that records a call must
/// not reach a sled, so the runtime's crates get none, and neither do these, which it calls.
const CALLED_BY_RUNTIME: [&str; 6] =
    ["bitflags", "cobs", "libc", "linux_raw_sys", "postcard", "rustix"];
/// Beside each library that depends on the runtime, a file with this extension has the runtime's path.
const RUNTIME_MARK: &str = "xray-runtime";

/// `words` begin with the path of `rustc`.
pub fn run(settings: &Settings, words: Vec<OsString>) -> Result<ExitCode> {
    let compiling = &settings.compiling;
    let mut program =
        compiling.wrapper.iter().map(|it| it.as_os_str()).chain(words.iter().map(|it| &**it));
    let mut rustc = Command::new(program.next().context("no compiler was given")?);
    rustc.args(program);
    let flags = Flags(process::with_files_read(&words)?);
    let Some(unit) =
        Unit::of(&flags).filter(|it| it.directory.starts_with(&compiling.target_directory))
    else {
        return process::hand_over(&mut rustc);
    };

    // This unlocks unstable flags. The crate itself still gets no unstable feature.
    let bootstrap = std::env::var("RUSTC_BOOTSTRAP").unwrap_or_default();
    if compiling.is_stable && !bootstrap.split(',').any(|it| it == "1" || it == unit.name) {
        rustc.env("RUSTC_BOOTSTRAP", unit.name).arg("-Zallow-features=");
    }
    rustc.arg("-Csymbol-mangling-version=v0");
    if RUNTIME_CRATES.contains(&unit.name) {
        // Optimised, they use no instance of a generic from another crate, which could have sleds.
        rustc.args(["-Copt-level=3", "-Cdebug-assertions=off"]);
    } else if !CALLED_BY_RUNTIME.contains(&unit.name) {
        // Merged functions would have their calls counted under one name.
        rustc.args(&compiling.sled_flags).arg("-Zmerge-functions=disabled");
    }
    let own_runtime = unit.pass_on_own_runtime(&flags)?;
    if flags.links() {
        let linking = &settings.linking;
        let mut runtime = OsString::from("force,noprelude,nounused:xray_runtime=");
        runtime.push(own_runtime.as_ref().unwrap_or(&linking.runtime));
        rustc.args(["-Zunstable-options", "--extern"]).arg(runtime);
        for directory in &linking.runtime_dependencies {
            rustc.arg(format!("-Ldependency={}", directory.display()));
        }
        linker::stand_in(settings, flags.codegen("linker").unwrap_or("cc").as_ref(), &mut rustc)?;
    }
    let status = process::status(&mut rustc)?;
    if status.success() {
        unit.depend_on(&[COMPILING, LINKING][..1 + usize::from(flags.links())])?;
    }
    Ok(process::exit_code(status))
}

struct Flags(Vec<OsString>);

impl Flags {
    fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        process::values_of(flag, &self.0)
    }

    fn codegen(&self, option: &str) -> Option<&str> {
        self.values("-C").filter_map(|it| it.strip_prefix(option)?.strip_prefix('=')).last()
    }

    /// Whether the result is a program or a shared library, and no library for Rust: that would
    /// pass the forced runtime on to all that depend on it. A test has no type.
    fn links(&self) -> bool {
        let mut types = self.values("--crate-type").flat_map(|it| it.split(','));
        types.all(|it| matches!(it, "bin" | "cdylib"))
    }
}

/// A crate that Cargo is building for the target. Build scripts and macros are built for the host.
struct Unit<'a> {
    name: &'a str,
    directory: &'a Path,
    /// The name and a hash, as in the names of its files.
    stem: String,
}

impl<'a> Unit<'a> {
    fn of(flags: &'a Flags) -> Option<Self> {
        // A build script that tries the compiler out gives a target too, but lacks this variable.
        std::env::var_os("CARGO_CRATE_NAME").and(flags.values("--target").next())?;
        let (name, directory) =
            (flags.values("--crate-name").next()?, flags.values("--out-dir").next()?);
        let stem = format!("{name}{}", flags.codegen("extra-filename").unwrap_or_default());
        Some(Self { name, directory: directory.as_ref(), stem })
    }

    /// The runtime that the crate depends on, however indirectly. Two copies in one program would
    /// both refuse to trace.
    fn pass_on_own_runtime(&self, flags: &Flags) -> Result<Option<PathBuf>> {
        let library = self.directory.join(format!("lib{}.rlib", self.stem));
        let dependencies =
            flags.values("--extern").filter_map(|it| Some(Path::new(it.split_once('=')?.1)));
        let mut marks = dependencies.map(|it| fs::read_to_string(it.with_extension(RUNTIME_MARK)));
        let inherited = marks.find_map(Result::ok).map(PathBuf::from);
        let runtime = inherited.or((self.name == RUNTIME_CRATES[0]).then(|| library.clone()));
        let mark = library.with_extension(RUNTIME_MARK);
        match &runtime {
            Some(runtime) => fs::write(mark, runtime.as_os_str().as_encoded_bytes())?,
            None => _ = fs::remove_file(mark),
        }
        Ok(runtime.filter(|it| *it != library))
    }

    /// Adds `variables` to the list from which Cargo learns what the crate was built from.
    fn depend_on(&self, variables: &[&str]) -> Result<()> {
        let path = self.directory.join(format!("{}.d", self.stem));
        let mut list = fs::File::options()
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        for variable in variables {
            writeln!(
                list,
                "# env-dep:{variable}={}",
                std::env::var(variable)?.replace('\\', r"\\")
            )?;
        }
        Ok(())
    }
}
