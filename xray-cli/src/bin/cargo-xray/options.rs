//! Tells the subcommand's own options from Cargo's.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::{CommandFactory, Parser, ValueEnum};

/// Builds a program and its dependencies with sleds in every function, and records it
///
/// Any other option goes to Cargo, and what follows `--` to the program. This turns on an unstable
/// flag of your own compiler. It builds in target/xray, and changes no other file of the project.
#[derive(Parser)]
#[command(
    name = "cargo xray",
    version,
    arg_required_else_help = true,
    override_usage = "cargo xray <ACTION> [OPTIONS] [CARGO'S OPTIONS] [-- ARGUMENTS]",
    after_help = "Examples:
  cargo xray run --release -- input.txt
  cargo xray test --crates 'app,redb' -o tests.xray
  cargo xray build --release    # for `xray record`, `xray watch` and `xray attach`"
)]
pub struct Options {
    /// What Cargo is to do; all but `build` record
    pub action: Action,
    /// Trace only the functions of these crates; * is a wildcard, and a leading ! excludes
    #[arg(long, value_name = "PATTERNS")]
    pub crates: Vec<String>,
    /// Count each instance of a generic function by itself
    #[arg(long)]
    pub instances: bool,
    /// Cargo's directory; this builds in its subdirectory `xray`
    #[arg(long, value_name = "DIRECTORY")]
    pub target_dir: Option<PathBuf>,
    #[command(flatten)]
    pub recording: Recording,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Action {
    Run,
    Test,
    Bench,
    Build,
}

/// These go to `xray record`, which checks them.
#[derive(clap::Args)]
#[command(next_help_heading = "Recording, as with `xray record`")]
pub struct Recording {
    /// The log to write [default: run.xray]
    #[arg(short, long, value_name = "LOG")]
    output: Option<OsString>,
    /// What tracing may cost before functions are dropped, or `off` [default: 3%]
    #[arg(long, value_name = "SHARE")]
    budget: Option<OsString>,
    /// Trace only the functions that match; '*, NAME' traces all, and never drops NAME
    #[arg(long, value_name = "PATTERNS")]
    function: Vec<OsString>,
    /// Drop the calls that are shorter than this, such as 50us
    #[arg(long, value_name = "DURATION")]
    threshold: Option<OsString>,
    /// Keep only this much of the recent past
    #[arg(long, value_name = "SIZE")]
    last: Option<OsString>,
    /// Stop a log before it passes this size
    #[arg(long, value_name = "SIZE")]
    max_size: Option<OsString>,
}

impl Recording {
    pub fn words(&self) -> Vec<&OsStr> {
        let Self { output, budget, function, threshold, last, max_size } = self;
        let flags = [
            ("--output", output.as_slice()),
            ("--budget", budget.as_slice()),
            ("--function", function),
            ("--threshold", threshold.as_slice()),
            ("--last", last.as_slice()),
            ("--max-size", max_size.as_slice()),
        ];
        let pairs = flags
            .into_iter()
            .flat_map(|(flag, values)| values.iter().map(move |it| [flag.as_ref(), &**it]));
        pairs.flatten().collect()
    }
}

/// Our options, and the words for Cargo. Prints the help or a mistake, and exits, as clap does.
pub fn parse(words: &[OsString]) -> (Options, Vec<OsString>) {
    let (ours, cargos) = split(words);
    (Options::parse_from(ours), cargos)
}

fn split(words: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let mut command = Options::command();
    command.build();
    let (mut ours, mut cargos, mut words) =
        (vec!["cargo xray".into()], Vec::new(), words.iter().cloned());
    let mut has_action = false;
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (name, value) =
            text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
        let is_named = |option: &&clap::Arg| {
            option.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
                || option.get_short().is_some_and(|short| name == format!("-{short}"))
        };
        if let Some(option) = command.get_arguments().find(is_named) {
            ours.push(word);
            ours.extend(
                (value.is_none() && option.get_action().takes_values())
                    .then(|| words.next())
                    .flatten(),
            );
        } else if !has_action && !text.starts_with('-') {
            has_action = true;
            ours.push(word);
        } else {
            cargos.push(word);
            if text == "--" {
                cargos.extend(words.by_ref());
            }
        }
    }
    (ours, cargos)
}

#[test]
fn our_options_can_stand_anywhere_before_the_programs() {
    let words = "--instances run --release -o a.xray -F json --budget=off -- -o b --crates";
    let (options, cargos) = parse(&Vec::from_iter(words.split(' ').map(OsString::from)));
    assert!(options.instances && options.action == Action::Run);
    assert_eq!(options.recording.words(), ["--output", "a.xray", "--budget", "off"]);
    assert_eq!(cargos, ["--release", "-F", "json", "--", "-o", "b", "--crates"]);
}
