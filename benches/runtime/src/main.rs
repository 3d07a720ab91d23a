//! Runs xray beside its peers, and prints the tables of `docs/benchmarks.md`.
//!
//! An argument limits the run to the `costs`, `control`, `footprint` or `service` tables, or to the
//! costs whose names contain it.

mod control;
mod costs;
mod footprint;
mod programs;
mod service;

/// The machine's speed drifts, so all cases take turns, and each one's best round counts.
const ROUNDS: usize = 3;

fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "" => {
            costs::print("")?;
            control::print()?;
            footprint::print()?;
            service::print()
        }
        "costs" => costs::print(""),
        "control" => control::print(),
        "footprint" => footprint::print(),
        "service" => service::print(),
        filter => costs::print(filter),
    }
}
