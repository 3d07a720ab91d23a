//! Runs xray beside its peers, and prints the tables of `docs/benchmarks.md`.
//!
//! An argument limits the run to the `costs`, `control`, `footprint`, `service`, `tokei`, `whole-builds`
//! or `whole` tables, or to the costs whose names contain it.

mod control;
mod costs;
mod footprint;
mod programs;
mod service;
mod tokei;
mod whole;

/// The machine's speed drifts, so all cases take turns, and each one's best round counts.
const ROUNDS: usize = 3;

fn main() -> anyhow::Result<()> {
    let programs = std::env::args().nth(2).unwrap_or_default();
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "" => {
            costs::print("")?;
            control::print()?;
            footprint::print()?;
            service::print()?;
            tokei::print()?;
            whole::print_builds("")?;
            whole::print("")
        }
        "costs" => costs::print(""),
        "control" => control::print(),
        "footprint" => footprint::print(),
        "service" => service::print(),
        "tokei" => tokei::print(),
        "whole-builds" => whole::print_builds(&programs),
        "whole" => whole::print(&programs),
        filter => costs::print(filter),
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
