//! Runs other programs, and reads their command lines.

use std::ffi::OsString;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};

pub fn status(command: &mut Command) -> Result<ExitStatus> {
    command.status().with_context(|| cannot_run(command))
}

/// Lets `command` take this process's place, and so its signals.
pub fn hand_over(command: &mut Command) -> Result<ExitCode> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(command))
        .with_context(|| cannot_run(command));
    #[cfg(not(unix))]
    status(command).map(exit_code)
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
}

pub fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}

/// `words`, with each `@FILE` replaced by the lines of that file. Cargo and `rustc` pass a command
/// so when it is too long for the system.
pub fn with_files_read(words: &[OsString]) -> Result<Vec<OsString>> {
    let mut all = Vec::new();
    for word in words {
        match word.to_str().and_then(|word| word.strip_prefix('@')) {
            Some(path) => all.extend(std::fs::read_to_string(path)?.lines().map(OsString::from)),
            None => all.push(word.clone()),
        }
    }
    Ok(all)
}

/// The values that `flag` has among the `words` before any `--`, however it is joined to them.
pub fn values_of<'a>(flag: &'a str, words: &'a [OsString]) -> impl Iterator<Item = &'a str> {
    let word = |at: usize| words.get(at).and_then(|it| it.to_str());
    let places = (0..words.len()).take_while(move |&at| word(at) != Some("--"));
    places.filter_map(move |at| match word(at)?.strip_prefix(flag)? {
        "" => word(at + 1),
        joined if flag.starts_with("--") => joined.strip_prefix('='),
        joined => Some(joined),
    })
}
