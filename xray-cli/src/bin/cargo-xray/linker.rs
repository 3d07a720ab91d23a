//! Stands in for the linker. It links once to learn the functions and their names, and again with
//! a table of them. So the result is an ordinary file, which can be stripped.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::settings::Settings;
use crate::{process, table};

/// Has the user's linker.
const REAL_LINKER: &str = "XRAY_CARGO_LINKER";
/// The runtime hears of each panic so, since unwinding passes no sled.
const WRAP_UNWINDING: [&str; 2] =
    ["--wrap=_Unwind_RaiseException", "--undefined=__wrap__Unwind_RaiseException"];
const STRIPPING: [&str; 4] = ["-s", "--strip-all", "-S", "--strip-debug"];

fn stand_ins(settings: &Settings) -> PathBuf {
    settings.compiling.target_directory.join("linkers")
}

pub fn is_stand_in(settings: &Settings, program: &Path) -> bool {
    program.starts_with(stand_ins(settings))
}

/// Has `rustc` run this executable in place of the `real` linker. It gets that one's name, from
/// which `rustc` tells what flags to pass.
pub fn stand_in(settings: &Settings, real: &Path, rustc: &mut Command) -> Result<()> {
    let link = stand_ins(settings).join(real.file_name().context("the linker has no name")?);
    std::fs::create_dir_all(stand_ins(settings))?;
    // Several compilers may be here at once, so the link is replaced in one step.
    let new = link.with_added_extension(std::process::id().to_string());
    #[cfg(unix)]
    std::os::unix::fs::symlink(std::env::current_exe()?, &new)?;
    std::fs::rename(new, &link)?;
    rustc.env(REAL_LINKER, real).arg(format!("-Clinker={}", link.display()));
    Ok(())
}

pub fn run(settings: &Settings, words: Vec<OsString>) -> Result<ExitCode> {
    let real = std::env::var_os(REAL_LINKER).context("no linker was given")?;
    // A compiler driver is given `-Wl,` flags, and a bare linker never is.
    let read = process::with_files_read(&words)?;
    let prefix =
        if read.iter().any(|it| it.as_encoded_bytes().starts_with(b"-Wl,")) { "-Wl," } else { "" };
    let link = |words: &[OsString]| {
        let wrap = WRAP_UNWINDING.map(|flag| format!("{prefix}{flag}"));
        process::status(Command::new(&real).args(words).args(wrap))
    };
    let output = read
        .iter()
        .skip_while(|&it| it != "-o")
        .nth(1)
        .context("the linker was given no output")?;

    let strips = |word: &OsString| {
        word.to_str().is_some_and(|it| STRIPPING.contains(&it.trim_start_matches(prefix)))
    };
    let status = link(&Vec::from_iter(words.iter().filter(|it| !strips(it)).cloned()))?;
    if !status.success() {
        return Ok(process::exit_code(status));
    }
    let object = Path::new(output).with_added_extension("xray.o");
    std::fs::write(&object, table::object_for(output.as_ref(), &settings.linking.naming)?)?;
    let status = link(&[&words[..], &[object.clone().into()]].concat());
    std::fs::remove_file(object)?;
    status.map(process::exit_code)
}
