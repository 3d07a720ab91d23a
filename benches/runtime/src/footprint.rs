//! What 1,000 attributes add to the time of a release build, and to a stripped binary.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::ROUNDS;
use crate::programs::{self, Profile};

const FUNCTIONS: usize = 1_000;

const BODIES: [(&str, &str); 2] = [
    ("leaf functions", "n.wrapping_mul(#N).rotate_left(7)"),
    ("functions that can unwind", "std::hint::black_box(ALL[#N / 2])(n / 2) + #N"),
];
const ATTRIBUTES: [(&str, &str); 3] = [
    ("xray", "#[xray_rt::xray]"),
    ("`tracing`", "#[tracing::instrument(skip_all)]"),
    ("`fastrace`", "#[fastrace::trace]"),
];

pub fn print() -> Result<()> {
    println!("| 1,000 | tracer | added build time | added bytes a function |\n|---|---|--:|--:|");
    for (kind, body) in BODIES {
        for (tracer, attribute) in ATTRIBUTES {
            // One function has the attribute either way, which leaves out the tracer's fixed size.
            let (plain_seconds, plain_bytes) = measure(attribute, "", body)?;
            let (seconds, bytes) = measure(attribute, attribute, body)?;
            let (seconds, bytes) =
                (seconds - plain_seconds, (bytes - plain_bytes) / FUNCTIONS as u64);
            println!("| {kind} | {tracer} | {seconds:.2} s | {bytes} |");
        }
    }
    println!();
    Ok(())
}

fn measure(on_main: &str, on_others: &str, body: &str) -> Result<(f64, u64)> {
    let function = format!("{on_others} fn function_#N(n: u64) -> u64 {{ {body} }}");
    let main = format!(
        "{}
        static ALL: [fn(u64) -> u64; {FUNCTIONS}] = [{}];
        {on_main} fn main() {{
            tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
            std::hint::black_box(&ALL);
        }}",
        programs::numbered(FUNCTIONS, &function),
        programs::numbered(FUNCTIONS, "function_#N,"),
    );
    let (mut seconds, mut bytes) = (f64::MAX, 0);
    for round in 0..ROUNDS {
        let package = programs::package("footprint", &format!("{main} // {round}"))?;
        let start = Instant::now();
        let program = programs::build(&package, Profile::Release, &[])?.join("footprint");
        seconds = seconds.min(start.elapsed().as_secs_f64());
        programs::output_of(
            Command::new("strip").arg(&program).arg("-o").arg(package.join("stripped")),
        )?;
        bytes = package.join("stripped").metadata()?.len();
    }
    Ok((seconds, bytes))
}
