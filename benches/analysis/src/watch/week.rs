//! Makes a week of intervals from one recording of the service, and times questions about it.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use xray_analysis::{FolderWriter, Keeping, Summer};

use super::shop::Shop;
use crate::measure;

const MINUTE: u64 = 60_000_000_000;
const MINUTES: u64 = 7 * 24 * 60;
const QUESTIONS: [&str; 9] = [
    "account watched",
    "account watched --every 1h",
    "account watched --every 1m -f csv",
    "slowest watched -n 10",
    "slowest watched -n 10 --from -8h",
    "diff watched --split -1day",
    "flamegraph watched",
    "report watched",
    "info watched",
];

pub fn print(xray: &Path, scratch: &Path) -> Result<()> {
    Shop::start(xray, "record -o minute.xray --", scratch)?.load(500_000)?;
    let mut summer = Summer::new(Keeping { worst: vec!["checkout".into()], places: 10 });
    std::io::copy(&mut File::open(scratch.join("minute.xray"))?, &mut summer)?;
    summer.end()?;
    let mut interval = summer.take()?;
    let mut folder = FolderWriter::open(&scratch.join("watched"), 1 << 30)?;
    (interval.start, interval.watched) = (interval.kept[0].start / MINUTE * MINUTE, MINUTE);
    for _ in 0..MINUTES {
        interval.end = interval.start + MINUTE;
        folder.add(&mut interval)?;
        interval.start = interval.end;
        interval.kept.iter_mut().for_each(|call| call.start += MINUTE);
    }
    print!("{}", measure::output(&mut measure::command(xray, "info watched", scratch))?);
    println!("\n| command | seconds |\n|---|--:|");
    for question in QUESTIONS {
        let seconds = measure::best_seconds(&mut measure::command(xray, question, scratch))?;
        println!("| `{question}` | {seconds:.2} |");
    }
    Ok(())
}
