//! `cargo xray`: builds a program with the compiler's sleds in every function, and records it.
//!
//! This one executable has three parts to play. As Cargo's subcommand it prepares the runtime and
//! runs Cargo. Cargo then runs it in place of `rustc`, and `rustc` in place of the linker.

// From the bottom up. Each imports only those before it.

mod process;

mod settings;

mod table;

mod linker;

mod compiler;

mod runtime;

mod options;

mod subcommand;

use std::process::ExitCode;

use self::settings::Settings;

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let (program, words) = (words.next().unwrap_or_default(), Vec::from_iter(words));
    // A program that this has started can run `cargo xray` itself.
    let is_subcommand = words.first().is_none_or(|word| word == "xray");
    let result = match Settings::from_environment().filter(|_| !is_subcommand) {
        Some(settings) if linker::is_stand_in(&settings, program.as_ref()) => {
            linker::run(&settings, words)
        }
        Some(settings) => compiler::run(&settings, words),
        None => subcommand::run(&words[usize::from(is_subcommand).min(words.len())..]),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
