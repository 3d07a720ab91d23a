//! The manual's regression gate, run as it is written there.

use xray_tests::{Workshop, runtime_flags, source, stderr, succeed, xray_command};

fn catches_a_regression_in_a_later_process(runner: &str) {
    let manual = include_str!("../../docs/commands.md");
    let section = manual.split_once("### A regression gate").unwrap().1;
    let script = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let [before, after, gate] = Vec::from_iter(script.lines())[..] else { panic!("{script}") };

    let package = Workshop::default();
    for (from, to) in [
        ("manifest.toml", "Cargo.toml"),
        ("parsing.rs", "parsing.rs"),
        ("querying.rs", "querying.rs"),
    ] {
        std::fs::copy(source("builds/gate").join(from), package.path(to)).unwrap();
    }
    let command = |line: &str| {
        let line = line.split('#').next().unwrap().replace("cargo test", runner);
        let mut command = package.command(xray_command());
        command.args(line.split_whitespace().skip(1)).env("CARGO_TARGET_DIR", "target");
        command.env("CARGO_ENCODED_RUSTFLAGS", runtime_flags().join("\x1f"));
        command
    };
    succeed(&mut command(before));
    succeed(command(after).env("REGRESSED", "1"));
    let verdict = command(gate).output().unwrap();
    let complaints = stderr(&verdict);
    let complaints =
        Vec::from_iter(complaints.lines().filter(|it| it.starts_with("over the limit")));
    assert_eq!((verdict.status.code(), complaints.len()), (Some(3), 1), "{}", stderr(&verdict));
    assert!(complaints[0].contains("querying::query"), "{complaints:?}");

    // Once the regression is fixed, the same name stands for the new run alone.
    succeed(&mut command(after));
    succeed(&mut command(gate));
    let table = succeed(&mut command("xray account after.xray -f csv -s func")).stdout;
    let rows = csv::Reader::from_reader(&table[..]).into_records().map(Result::unwrap);
    let mut counts = Vec::from_iter(rows.map(|row| format!("{} {}", &row[9], &row[1])));
    counts.sort();
    assert_eq!(counts, ["parsing::parse 25", "querying::query 30"]);
}

#[test]
fn the_gate_works_with_cargo_test() {
    catches_a_regression_in_a_later_process("cargo test");
}

#[test]
#[ignore = "needs cargo-nextest"]
fn the_gate_works_with_nextest() {
    catches_a_regression_in_a_later_process("cargo nextest run");
}
