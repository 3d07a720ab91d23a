//! What tracing costs a real program, annotated as in `docs/guide.md`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::median;
use crate::programs::{self, Profile, output_of};

const INPUT: &str = "/usr/include";
/// Where the linker happens to put a hot loop changes the time by more than tracing does, so each
/// variant is linked in this many random orders.
const LAYOUTS: usize = 16;
const ROUNDS: usize = 5;

/// Each file, with the starts of the items in it that get the attribute.
const TRACED: &[(&str, &[&str])] = &[
    ("main.rs", &["fn main("]),
    ("stats.rs", &["impl CodeStats {"]),
    ("utils/fs.rs", &["pub fn get_all_files", "pub(crate) fn get_"]),
    ("language/mod.rs", &["impl Language {"]),
    ("language/languages.rs", &["impl Languages {"]),
    ("language/language_type.rs", &["impl LanguageType {"]),
    ("language/syntax.rs", &["impl SharedMatchers {", "impl SyntaxCounter {"]),
];
/// The functions of `language/syntax.rs` that are too small to time.
const TINY: &[&str] = &[
    "pub(crate) fn is_plain_mode(",
    "pub(crate) fn _is_string_mode(",
    "pub(crate) fn parse_line_comment(",
    "pub(crate) fn parse_context(",
    "pub(crate) fn parse_quote(",
    "pub(crate) fn parse_end_of_quote(",
    "pub(crate) fn parse_multi_line_comment(",
    "pub(crate) fn parse_end_of_multi_line(",
];

pub fn print() -> Result<()> {
    let xray = programs::rust(Profile::Release)?.join("xray");
    let source = programs::fetch("tokei", "12.1.2")?;
    let plain = layouts(&source, "plain", 0)?;
    let again = layouts(&source, "again", LAYOUTS)?;
    output_of(cargo(&source, "add --path").arg(programs::workspace().join("xray-rt")))?;
    for (file, items) in TRACED {
        put_before(&source.join("src").join(file), items, "#[xray_rt::xray]")?;
    }
    let all = layouts(&source, "all", 0)?;
    put_before(&source.join("src/language/syntax.rs"), TINY, "#[xray_rt::xray(skip)]")?;
    let some = layouts(&source, "some", 0)?;

    let cases = [
        ("As published", &plain[..], None),
        ("The same, in other orders", &again[..], None),
        ("Its main modules, off", &some[..], None),
        ("Its main modules, under `xray record`", &some[..], Some(&xray)),
        ("With the 8 tiny functions, off", &all[..], None),
        ("With those, under `xray record`", &all[..1], Some(&xray)),
    ];
    let mut best = cases.map(|(_, programs, _)| vec![f64::MAX; programs.len()]);
    for layout in (0..LAYOUTS).cycle().take(ROUNDS * LAYOUTS) {
        for ((_, programs, xray), best) in cases.iter().zip(&mut best) {
            if let Some(program) = programs.get(layout) {
                best[layout] = best[layout].min(seconds(program, *xray)?);
            }
        }
    }

    let middle = |times: &[f64]| median(times.iter().copied());
    println!("| tokei | time | ratio | its orders range over | stripped size |");
    println!("|---|--:|--:|--:|--:|");
    for ((name, programs, _), times) in cases.iter().zip(&best) {
        let [least, most] =
            [f64::min, f64::max].map(|pick| times.iter().copied().fold(times[0], pick));
        let (millis, ratio) = (1e3 * middle(times), middle(times) / middle(&best[0]));
        let (range, size) = (100.0 * (most / least - 1.0), programs[0].metadata()?.len() / 1000);
        println!("| {name} | {millis:.0} ms | {ratio:.3} | {range:.0}% | {size} KB |");
    }
    println!();
    Ok(())
}

fn cargo(package: &Path, line: &str) -> Command {
    let mut cargo = programs::cargo_in(package, line);
    cargo.env("CARGO_TARGET_DIR", programs::scratch().join("tokei-target"));
    cargo
}

fn put_before(file: &Path, items: &[&str], attribute: &str) -> Result<()> {
    let mut text = fs::read_to_string(file)?;
    for item in items {
        ensure!(text.contains(item), "{} has no `{item}`", file.display());
        text = text.replace(item, &format!("{attribute} {item}"));
    }
    Ok(fs::write(file, text)?)
}

/// Builds it once, and links it again for each seed after `first_seed`.
fn layouts(source: &Path, name: &str, first_seed: usize) -> Result<Vec<PathBuf>> {
    let build =
        format!("rustc --release --bin tokei -- -Csave-temps --print link-args --cfg {name}");
    let printed = output_of(&mut cargo(source, &build))?;
    let link = printed.lines().last().context("rustc printed no command")?;
    let relink = |seed| {
        let program = source.join(format!("{name}-{seed}"));
        let line = format!("{link} -s '-Wl,--shuffle-sections=.text*={seed}' -o \"$0\"");
        output_of(Command::new("sh").args(["-c", &line]).arg(&program)).map(|_| program)
    };
    (first_seed + 1..=first_seed + LAYOUTS).map(relink).collect()
}

fn seconds(program: &Path, xray: Option<&PathBuf>) -> Result<f64> {
    let log = programs::scratch().join("tokei.xray");
    let mut command = Command::new(xray.map_or(program, PathBuf::as_path));
    if xray.is_some() {
        command.args(["record", "-o"]).arg(&log).arg(program);
    }
    let start = Instant::now();
    output_of(command.arg(INPUT))?;
    let seconds = start.elapsed().as_secs_f64();
    if xray.is_some() {
        ensure!(log.metadata()?.len() > 1 << 20, "little was recorded");
        fs::remove_file(log)?;
    }
    Ok(seconds)
}
