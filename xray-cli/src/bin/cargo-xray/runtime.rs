//! Builds the runtime with the user's compiler, from sources that are inside this executable.
//!
//! It is built once for each compiler, in the user's cache directory. There the settings of the
//! user's project do not apply to it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_config2::Config;
use include_dir::{Dir, include_dir};

use crate::process;

/// Links to the runtime's crates. Their manifests have other names, or Cargo would not package them.
static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");

/// The ways in which compilers spell the flag for sleds. They would leave small functions out, but
/// one that only calls `std` may be where a thread blocks.
const SLED_FLAGS: [&[&str]; 2] = [
    &["-Zinstrument-xray=instruction-threshold=1"],
    &["-Zinstrument-function=xray", "-Zinstrument-xray-opts=instruction-threshold=1"],
];

pub struct Runtime {
    directory: PathBuf,
    target: String,
    pub sled_flags: Vec<String>,
}

impl Runtime {
    /// Builds it, unless that has been done.
    pub fn prepare(config: &Config, target: &str) -> Result<Self> {
        let mut rustc = Command::from(config.rustc());
        let version =
            rustc.arg("-vV").output().with_context(|| process::cannot_run(&rustc))?.stdout;
        let mut hasher = DefaultHasher::new();
        (version, target).hash(&mut hasher);
        files(&SOURCES).iter().for_each(|file| file.contents().hash(&mut hasher));
        let directory = cache_directory()?.join(format!("runtime-{:016x}", hasher.finish()));
        fs::create_dir_all(&directory).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a place that can be written",
                directory.display()
            )
        })?;
        let lock = File::create(directory.join("lock"))?;
        lock.lock()?;

        // This file is written last.
        let finished = directory.join("sled-flags");
        let mut runtime = Self { directory, target: target.into(), sled_flags: Vec::new() };
        if !finished.exists() {
            let flags = runtime.find_sled_flags(config)?;
            runtime.build(config)?;
            fs::write(&finished, flags.join("\n"))?;
        }
        runtime.sled_flags.extend(fs::read_to_string(finished)?.lines().map(str::to_owned));
        Ok(runtime)
    }

    pub fn library(&self) -> PathBuf {
        self.output(&self.target).join("libxray_rt.rlib")
    }

    /// The directories of the libraries and of the macros that it depends on.
    pub fn dependencies(&self) -> [PathBuf; 2] {
        [&*self.target, ""].map(|target| self.output(target).join("deps"))
    }

    fn output(&self, target: &str) -> PathBuf {
        self.directory.join("target").join(target).join("release")
    }

    fn find_sled_flags(&self, config: &Config) -> Result<&'static [&'static str]> {
        let accepts = |flags: &&[&str]| {
            let mut rustc = Command::from(config.rustc());
            rustc
                .args(["--print=sysroot", "--target", &self.target])
                .args(*flags)
                .env("RUSTC_BOOTSTRAP", "1");
            rustc.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
        };
        SLED_FLAGS.into_iter().find(accepts).context(
            "this compiler lacks the unstable flag `-Z instrument-xray`, with which `cargo xray` has it put \
             in sleds; use Rust 1.95, as in `cargo +1.95 xray`, or use #[xray], which needs no flag",
        )
    }

    fn build(&self, config: &Config) -> Result<()> {
        eprintln!(
            "xray: building the runtime, once for this compiler, in {}",
            self.directory.display()
        );
        self.write_sources()?;
        let mut cargo = cargo();
        cargo.current_dir(&self.directory).stdout(std::io::stderr());
        cargo.args(["build", "--quiet", "--release", "--package=xray-rt", "--target-dir=target"]);
        cargo.args(["--target", &self.target, "--config", "build.build-dir='target'"]);
        // With its own metadata, it clashes with none of the program's crates. Bitcode is for LTO.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Cmetadata=xray-runtime\x1f-Cembed-bitcode=yes");
        config.build.rustc.as_ref().inspect(|rustc| _ = cargo.env("RUSTC", rustc));
        let profile = std::env::vars_os()
            .map(|it| it.0)
            .filter(|it| it.as_encoded_bytes().starts_with(b"CARGO_PROFILE_"));
        profile.for_each(|variable| _ = cargo.env_remove(variable));
        // A program that aborts can link a library that unwinds, but not the other way round.
        cargo.args(["--config", "profile.release.panic='unwind'"]);
        ensure!(
            process::status(&mut cargo)?.success(),
            "cannot build xray's runtime; Cargo says why above"
        );
        Ok(())
    }

    fn write_sources(&self) -> Result<()> {
        SOURCES.extract(&self.directory)?;
        let at = |path: &Path| self.directory.join(path);
        let crates = Vec::from_iter(SOURCES.dirs().map(|it| it.path().display().to_string()));
        for name in crates.iter().map(Path::new) {
            fs::rename(at(name).join("manifest.toml"), at(name).join("Cargo.toml"))?;
        }
        let mut manifest: toml::Table =
            fs::read_to_string(at("workspace.toml".as_ref()))?.parse()?;
        manifest["workspace"]["members"] = crates.into();
        fs::write(at("Cargo.toml".as_ref()), manifest.to_string())?;
        Ok(fs::rename(at("workspace.lock".as_ref()), at("Cargo.lock".as_ref()))?)
    }
}

/// The Cargo that has started this subcommand.
pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

fn cache_directory() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = named.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache
        .context("there is no home directory to build the runtime in; set XDG_CACHE_HOME")?
        .join("xray"))
}

fn files<'a>(directory: &'a Dir<'a>) -> Vec<&'a include_dir::File<'a>> {
    directory.files().chain(directory.dirs().flat_map(files)).collect()
}
