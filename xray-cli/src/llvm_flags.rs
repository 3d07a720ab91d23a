//! LLVM's tools take long flags after one dash too, and scripts for `llvm-xray` are written so.

use std::ffi::OsString;

const LLVM_SUBCOMMANDS: [&str; 7] =
    ["account", "stack", "graph", "graph-diff", "convert", "extract", "fdr-dump"];

/// `arguments`, with each long flag of one of LLVM's subcommands given its second dash.
pub fn with_two_dashes(
    cli: &clap::Command,
    arguments: impl Iterator<Item = OsString>,
) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.collect();
    let name = arguments.get(1).filter(|name| LLVM_SUBCOMMANDS.iter().any(|known| name == known));
    let Some(subcommand) = name.and_then(|name| cli.find_subcommand(name)) else {
        return arguments;
    };
    let is_long = |name: &str| {
        let names_it = |flag: &clap::Arg| {
            flag.get_long() == Some(name)
                || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
        };
        subcommand.get_arguments().any(names_it)
    };
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
        let flag = argument.to_str().and_then(|text| text.strip_prefix('-'));
        if let Some(flag) = flag.filter(|flag| flag.split('=').next().is_some_and(is_long)) {
            *argument = format!("--{flag}").into();
        }
    }
    arguments
}
