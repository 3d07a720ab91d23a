//! Runs Cargo with this executable as its wrapper of `rustc`, under `xray record` if it is to record.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use cargo_config2::Config;
use cargo_metadata::MetadataCommand;
use clap::ValueEnum;

use crate::options::{self, Action};
use crate::process::{self, values_of};
use crate::runtime::{self, Runtime};
use crate::settings::{Compiling, Linking, Naming, Settings};

pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let (options, cargos) = options::parse(words);
    let recording = options.recording.words();
    let records = options.action != Action::Build;
    ensure!(
        records || recording.is_empty(),
        "`build` records nothing; give {} to `xray record` when you run the program",
        recording[0].display()
    );
    let this = std::env::current_exe()?;
    let mut config = Config::load()?;
    let outer = Settings::from_environment().map(|it| it.compiling.wrapper);
    let wrapper = outer.unwrap_or(config.build.rustc_wrapper.take());
    // Only the compiler itself is asked about itself.
    (config.build.rustc_wrapper, config.build.rustc_workspace_wrapper) = (None, None);
    let target = target(&config, &cargos)?;
    let target_directory = match options.target_dir {
        Some(directory) => std::path::absolute(directory)?,
        None => {
            let mut metadata = MetadataCommand::new();
            values_of("--manifest-path", &cargos).for_each(|path| _ = metadata.manifest_path(path));
            metadata.no_deps().exec()?.target_directory.into()
        }
    }
    .join("xray");
    let runtime = Runtime::prepare(&config, &target)?;

    let mut cargo = runtime::cargo();
    cargo.args(options.action.to_possible_value().as_ref().map(|it| it.get_name()));
    cargo.arg("--target-dir").arg(&target_directory).arg("--config");
    cargo.arg(format!(
        "build.build-dir={}",
        toml::Value::from(target_directory.to_string_lossy().as_ref())
    ));
    // With a target, Cargo builds the crates for build scripts and macros apart from the program's.
    if values_of("--target", &cargos).next().is_none() {
        cargo.args(["--target", &target]);
    }
    cargo.args(&cargos);

    let mut command = if records {
        let mut record = Command::new(this.with_file_name("xray"));
        record
            .arg("record")
            .args((options.action == Action::Run).then_some("--summary"))
            .args(recording);
        record.arg("--").arg(cargo.get_program()).args(cargo.get_args());
        record
    } else {
        cargo
    };
    let settings = Settings {
        linking: Linking {
            runtime: runtime.library(),
            runtime_dependencies: runtime.dependencies(),
            naming: Naming { crates: options.crates, instances: options.instances },
        },
        compiling: Compiling {
            target_directory,
            wrapper,
            sled_flags: runtime.sled_flags,
            is_stable: !config.rustc_version()?.nightly,
        },
    };
    settings.pass_to(&mut command)?;
    process::hand_over(command.env("RUSTC_WRAPPER", this))
}

/// The one target that the command line or Cargo's configuration asks for.
fn target(config: &Config, cargos: &[OsString]) -> Result<String> {
    let host = config.host_triple()?;
    let targets = config.build_target_for_cli(values_of("--target", cargos))?;
    ensure!(
        targets.len() < 2,
        "`cargo xray` builds for one target at a time; choose one with --target"
    );
    let target =
        targets.first().map(String::as_str).filter(|&it| it != "host-tuple").unwrap_or(host);
    ensure!(
        cfg!(target_os = "linux") && target.starts_with("x86_64-") && target.contains("-linux-"),
        "xray traces programs on x86-64 Linux, and cannot build for {target} here"
    );
    Ok(target.into())
}
