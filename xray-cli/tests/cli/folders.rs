//! The reading commands on the folders of `xray watch`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use xray_analysis::{FolderWriter, Summer};

use crate::builder::Builder;
use crate::watched::{add_minute, keeping, requests, summed, write_folder};
use crate::{Folder, XRAY};

const MILLI: u64 = 1_000_000;
const SLOWEST: [u64; 3] = [5 * MILLI, 9 * MILLI, 7 * MILLI];
const REPORTS: &[&str] = &[
    "account",
    "account -f csv",
    "account --by-crate",
    "account --every 1m",
    "account --every 2m -f csv",
    "account --every 1m -f json",
    "slowest -f json",
    "slowest --by excess",
    "replay",
    "events",
    "info",
    "stack",
    "stack --all",
    "flamegraph --time on-cpu",
    "report",
    "diff --split 1m",
];

/// One with three minutes from 08:00 in `watched`.
fn three_minutes() -> Folder {
    let folder = Folder::new();
    write_folder(&folder.path("watched"), 1 << 30, SLOWEST);
    folder
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

fn size_of(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata().unwrap() {
        file if file.is_file() => file.len().next_multiple_of(4096),
        directory => directory.len() + size_of(&entry.path()),
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).map(size).sum()
}

impl Folder {
    fn requests(&self, arguments: &str) -> Value {
        self.json(&format!("account -F handle -f json {arguments}"))["functions"][0]["complete_ns"]
            ["count"]
            .clone()
    }

    /// The ids of the slowest requests.
    fn slowest_ids(&self, arguments: &str) -> Value {
        let calls = self.json(&format!("slowest -f json {arguments}"))["calls"].take();
        calls
            .as_array()
            .unwrap()
            .iter()
            .map(|call| call["call"]["arguments"]["id"].clone())
            .collect()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, reason: &str) {
        let outcome = self.run(XRAY, arguments);
        assert!(outcome.status == Some(1) && outcome.stderr.contains(reason), "{}", outcome.stderr);
    }
}

#[test]
fn a_folder_of_version_1_gives_the_reports_of_one_written_now() {
    let (new, old) = (three_minutes(), Folder::new());
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../xray-analysis/fixtures/folder-1");
    copy_folder(&fixture, &old.path("watched"));
    for report in REPORTS.iter().map(|report| format!("{report} watched")) {
        assert_eq!(old.xray(&report), new.xray(&report), "{report}");
    }
}

#[test]
fn a_time_chooses_intervals_for_the_sums_and_single_calls_for_the_rest() {
    let folder = three_minutes();
    assert_eq!(folder.requests("watched"), 60);
    assert_eq!(folder.requests("watched --from -1m"), 20);
    assert_eq!(folder.requests("watched --from 2027-01-15T08:00:30Z --to 2m"), 40);
    assert_eq!(folder.slowest_ids("watched -n 4"), json!([107, 207, 7, 19]));
    assert_eq!(folder.slowest_ids("watched -n 2 --from 70s"), json!([207, 119]));
    assert_eq!(folder.slowest_ids("watched --arg id=7"), json!([7]));
    assert_eq!(folder.slowest_ids("watched -F query"), json!([]));
    folder.refuses("account watched --from 1h", "the last ends at 2027-01-15T08:03:00Z");

    let call = &folder.json("slowest watched -n 1 -f json")["calls"][0];
    assert_eq!(call["wall_clock"], "2027-01-15T08:01:08.000000Z");
    assert!(call["typical_ns"].as_u64().unwrap().abs_diff(12_500) < 125, "{call}");
}

#[test]
fn a_failed_call_is_kept_though_it_is_quick() {
    let replay = three_minutes().xray("replay watched --arg id=103");
    assert!(replay.contains("no such row") && replay.contains("GET /103"), "{replay}");
}

#[test]
fn folders_of_several_machines_and_builds_are_read_as_one() {
    let folder = three_minutes();
    let mut build = Builder::ours(&["app::new", "db::query", "app::handle/id"]);
    build.thread(1, "main").enter_with(10, "app::handle", &[xray_fmt::Argument::Unsigned(5000)]);
    build.call(20, 30, "app::new").exit(8 * MILLI, "app::handle");
    let interval = summed(&build.bytes(), 1000, Summer::new(keeping("handle", 2)));
    add_minute(&mut FolderWriter::open(&folder.path("other"), 1 << 30).unwrap(), 0, interval);
    assert_eq!(folder.requests("watched other ./watched"), 61);
    assert_eq!(folder.slowest_ids("watched other -n 3"), json!([107, 5000, 207]));
    let stacks = folder.xray("stack watched other --all --aggregation-type count");
    assert_eq!(stacks, "app::handle 61\napp::handle;app::new 1\napp::handle;db::query 60\n");
}

#[test]
fn every_gives_the_same_windows_of_a_folder_and_of_logs() {
    let folder = three_minutes();
    (0..).zip(SLOWEST).for_each(|(minute, it)| {
        folder.write(&format!("log{minute}"), requests(minute, it).bytes())
    });
    let windows = |inputs: &str| {
        let lines = folder.xray(&format!("account {inputs} --every 2m -F handle -f json"));
        let windows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        Vec::from_iter(windows.map(|it| json!([it["from"], it["functions"][0]["complete_ns"]])))
    };
    let summed = windows("watched");
    assert_eq!(summed, windows("log0 log1 log2"));
    let brief =
        Value::from_iter(summed.iter().map(|it| json!([it[0], it[1]["count"], it[1]["max"]])));
    assert_eq!(
        brief,
        json!([["2027-01-15T08:00:00Z", 40, 9_000_500], ["2027-01-15T08:02:00Z", 20, 7_000_500]])
    );
}

#[test]
fn diff_compares_two_times_of_a_folder_and_leaves_out_the_interval_that_is_split() {
    let folder = three_minutes();
    let status = |times: &str| {
        folder.run(XRAY, &format!("diff watched {times} -F handle -s max --fail-above 50%")).status
    };
    assert_eq!(status("--split 1m"), Some(3));
    assert_eq!(status("--split 90s"), Some(0));
    assert_eq!(status("--to 1m --from-2 1m --to-2 2m"), Some(3));
    assert_eq!(status("--to 1m --from-2 2m"), Some(0));
}

#[test]
fn old_intervals_merge_within_the_size_limit_and_keep_their_counts_and_worst_calls() {
    let (folder, limit) = (Folder::new(), FolderWriter::LEAST_MAX_SIZE);
    let slowest = (0..200).map(|minute| if minute == 3 { 900 * MILLI } else { MILLI + minute });
    write_folder(&folder.path("watched"), limit, slowest);
    assert!((limit / 2..=limit).contains(&size_of(&folder.path("watched"))));
    assert_eq!(folder.requests("watched"), 200 * 20);
    assert_eq!(folder.slowest_ids("watched -n 2"), json!([307, 19907]));
    let info = folder.json("info watched -f json");
    assert!(
        info["shortest_interval_ns"] == 60_000 * MILLI
            && info["longest_interval_ns"].as_u64() >= Some(600_000 * MILLI),
        "{info}"
    );
    let kept = info["kept"]["slow"].as_u64().unwrap() + info["kept"]["failed"].as_u64().unwrap();
    assert_eq!(fs::read_dir(folder.path("watched/kept")).unwrap().count() as u64, kept);
}

#[test]
fn the_oldest_days_go_once_nothing_can_be_merged() {
    let (folder, limit) = (Folder::new(), FolderWriter::LEAST_MAX_SIZE);
    let mut writer = FolderWriter::open(&folder.path("watched"), limit).unwrap();
    for minute in (0..100).map(|day| day * 1440) {
        let summer = Summer::new(keeping("handle", 2));
        add_minute(&mut writer, minute, summed(&requests(minute, MILLI).bytes(), 1 << 20, summer));
    }
    assert!(size_of(&folder.path("watched")) <= limit);
    assert_eq!(folder.requests("watched --from -30days"), 30 * 20);
    assert!(folder.requests("watched").as_u64() < Some(100 * 20));
    assert!(folder.run(XRAY, "account watched").stderr.contains("no watcher ran"));
}

#[test]
fn a_merge_that_was_interrupted_counts_once_and_is_completed() {
    let (folder, limit) = (Folder::new(), FolderWriter::LEAST_MAX_SIZE);
    write_folder(&folder.path("watched"), limit, [MILLI; 100]);
    let files = |name: &str| fs::read_dir(folder.path(name)).unwrap().count();
    let tidy = (files("watched"), files("watched/kept"));
    write_folder(&folder.path("unmerged"), 1 << 30, [MILLI; 100]);
    copy_folder(&folder.path("unmerged"), &folder.path("watched"));
    folder.write("watched/incomplete", "half");
    folder.write("watched/kept/101-5.xray", "half");
    assert_eq!(folder.requests("watched"), 100 * 20);
    add_minute(
        &mut FolderWriter::open(&folder.path("watched"), 1 << 30).unwrap(),
        100,
        Default::default(),
    );
    assert_eq!((files("watched") - 1, files("watched/kept")), tidy);
}

#[test]
fn damaged_files_are_named_and_the_rest_is_read() {
    let folder = three_minutes();
    let name = "watched/1800000060000-1800000120000.2-2.sums";
    let whole = fs::read(folder.path(name)).unwrap();
    let intact = folder.xray("account watched -f json");
    let flipped = (10..whole.len()).step_by(23).map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x40;
        bytes
    });
    for bytes in flipped.chain([Vec::new(), whole[..whole.len() / 2].to_vec()]) {
        folder.write(name, bytes);
        // A flipped bit can give another encoding of the same bytes.
        assert!(
            folder.requests("watched") == 40 || folder.xray("account watched -f json") == intact
        );
    }
    assert!(folder.run(XRAY, "account watched").stderr.contains(name));
    folder.write("watched/kept/3-0.xray", "");
    assert_eq!(folder.slowest_ids("watched -n 1"), json!([7]));
    assert!(folder.run(XRAY, "slowest watched").stderr.contains("3-0.xray"));
}

#[test]
fn what_a_folder_cannot_answer_is_refused_with_a_reason() {
    let folder = three_minutes();
    folder.write("log", requests(0, MILLI).bytes());
    fs::create_dir(folder.path("empty")).unwrap();
    folder.refuses("account watched --arg id=7", "cannot be limited by --arg");
    folder.refuses("account watched --by-thread", "needs a log");
    folder.refuses("account watched -F hadnle", "app::handle");
    folder.refuses("account watched log", "logs and folders");
    folder.refuses("account log --every 1ns", "windows");
    folder.refuses("account empty", "no interval yet");
    folder.refuses("account .", "neither empty nor a folder");
    fs::rename(folder.path("watched/xray-folder-1"), folder.path("watched/xray-folder-2")).unwrap();
    folder.refuses("account watched", "upgrade xray");
}
