//! Writes folders for tests, as `xray watch` does.

#![allow(dead_code, reason = "the tests of two crates share this, and each uses a part")]

use std::io::Write;
use std::path::Path;

use xray_analysis::{FolderWriter, Interval, Keeping, Summer};
use xray_fmt::{Argument, Moment, Note, ResultKind};

use crate::builder::{Builder, UNIX_NANOS};

pub const MINUTE: u64 = 60_000_000_000;

pub fn keeping(worst: &str, places: u32) -> Keeping {
    Keeping { worst: worst.split_terminator(',').map(str::to_owned).collect(), places }
}

/// The sums of a whole log, which comes in pieces of `size` bytes.
pub fn summed(log: &[u8], size: usize, mut summer: Summer) -> Interval {
    for piece in log.chunks(size) {
        summer.write_all(piece).unwrap();
        summer.catch_up().unwrap();
    }
    summer.end().unwrap();
    summer.take().unwrap()
}

/// Adds `interval` as the minute with this number after [`UNIX_NANOS`].
pub fn add_minute(writer: &mut FolderWriter, number: u64, mut interval: Interval) {
    interval.start = UNIX_NANOS + number * MINUTE;
    (interval.end, interval.watched) = (interval.start + MINUTE, MINUTE);
    writer.add(&mut interval).unwrap();
}

/// A minute of 20 requests, whose ids count from 100 times its number. Request 7 has a query of
/// `slowest` ns, request 3 fails, and the others' queries take 1 to 20 µs.
pub fn requests(minute: u64, slowest: u64) -> Builder {
    let start = Moment { ticks: 0, unix_nanos: UNIX_NANOS + minute * MINUTE };
    let mut log = Builder::ours_from(start, &["app::handle/id", "db::query"]);
    log.sampled().thread(10, "server");
    for request in 0..20 {
        let (id, start) = (100 * minute + request, (request + 1) * 1_000_000_000);
        let end = start + 200 + if request == 7 { slowest } else { 1000 * (request + 1) };
        log.enter_with(start, "app::handle", &[Argument::Unsigned(id)]);
        log.event(start + 100, format!("GET /{id}")).call(start + 200, end, "db::query");
        if request == 3 {
            log.note(end, Note::Result { kind: ResultKind::Error, text: "no such row" });
        }
        log.exit(end + 300, "app::handle");
    }
    log
}

/// A folder with a minute of [`requests`] for each of the `slowest`, which keeps two calls of each.
pub fn write_folder(path: &Path, max_size: u64, slowest: impl IntoIterator<Item = u64>) {
    let mut writer = FolderWriter::open(path, max_size).unwrap();
    for (minute, slowest) in (0..).zip(slowest) {
        let summer = Summer::new(keeping("handle", 2));
        add_minute(
            &mut writer,
            minute,
            summed(&requests(minute, slowest).bytes(), 1 << 20, summer),
        );
    }
}
