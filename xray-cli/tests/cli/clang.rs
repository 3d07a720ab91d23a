//! Logs that clang's runtime makes during the test, most of which `llvm-xray` refuses. The right
//! answers follow from the loops in `workload.cc`.

use std::collections::BTreeMap;
use std::fs;

use crate::llvm::assert_reports_agree;
use crate::{Folder, XRAY};

const EVERY_CALL: &str = "func_duration_threshold_us=0:grace_period_ms=10";

fn built(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write("workload.cc", include_str!("workload.cc"));
    let instrument = "-fxray-instrument -fxray-instruction-threshold=100000 -fxray-ignore-loops";
    folder.output(
        "clang++-22",
        &format!("-O2 -g -pthread {instrument} {flags} workload.cc -o workload"),
    );
    folder
}

impl Folder {
    /// Runs the workload, and leaves its log in `log`.
    fn record(&self, mode: &str, options: &str, arguments: &str) {
        self.output("./workload", &format!("xray-{mode} {EVERY_CALL}:{options} {arguments}"));
        self.rename_log();
    }

    fn rename_log(&self) {
        let mut paths = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().path());
        let log = paths.find(|path| path.to_string_lossy().contains("xray-log.")).unwrap();
        fs::rename(log, self.path("log")).unwrap();
    }

    /// The complete and the cut calls of each function.
    fn counts(&self) -> BTreeMap<String, (u64, u64)> {
        let account = self.json("account log -m workload -f json");
        let counts = |row: &serde_json::Value| {
            (row["complete_ns"]["count"].as_u64().unwrap(), row["cut"].as_u64().unwrap())
        };
        let rows = account["functions"].as_array().unwrap().iter();
        rows.map(|row| (row["name"].as_str().unwrap().to_owned(), counts(row))).collect()
    }

    fn notes(&self) -> String {
        self.run(XRAY, "account log -m workload").stderr
    }
}

fn expected(threads: u64, rounds: u64) -> BTreeMap<String, (u64, u64)> {
    let each_round = [
        ("app::round(long)", 1),
        ("app::handle(long)", 1),
        ("app::forward(long)", 1),
        ("app::descend(int)", 3),
        ("void app::leaf<int>(int)", 1),
        ("void app::leaf<long>(long)", 1),
    ];
    let calls = each_round
        .into_iter()
        .map(|(name, calls)| (name, calls * rounds))
        .chain([("app::work(long)", 1)]);
    calls.map(|(name, calls)| (name.to_owned(), (threads * calls, 0))).collect()
}

#[test]
#[ignore = "needs clang-22, libclang-rt-22-dev and llvm-xray-22"]
fn reports_agree_with_llvm_on_the_logs_that_it_reads() {
    let folder = built("");
    for mode in ["fdr", "basic"] {
        folder.record(mode, "buffer_size=1048576", "1 200");
        assert_reports_agree(&folder, "log -m workload");
    }
    for flags in ["", "-s", "-s --no-demangle"] {
        folder.assert_same(&format!("extract workload {flags}"), |text| text.replace('\'', ""));
    }
    folder.record("fdr", "", "1 200");
    folder.assert_same("fdr-dump log", str::to_owned);
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn many_threads_buffers_tail_calls_and_exceptions_are_counted_right() {
    let folder = built("-no-pie");
    for mode in ["fdr", "basic"] {
        folder.record(mode, "buffer_size=4096:buffer_max=2000", "8 1500");
        assert_eq!((folder.counts(), folder.notes()), (expected(8, 1500), String::new()), "{mode}");
    }
    folder.record("fdr", "buffer_size=4096:buffer_max=2000", "3 700 throw");
    let mut expected = expected(3, 700);
    expected.extend([
        ("app::catcher()".to_owned(), (2100, 0)),
        ("app::thrower()".to_owned(), (0, 2100)),
    ]);
    assert_eq!(folder.counts(), expected);
    assert_eq!(folder.xray("events log -m workload --arg 5 -W round").lines().count(), 3);

    let by_program = folder.xray("stack log --all -m workload");
    folder.xray("extract -s workload -o map.yaml");
    assert_eq!(folder.xray("stack log --all -m map.yaml"), by_program);
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn a_wrapped_ring_yields_the_last_rounds_in_order() {
    let folder = built("");
    folder.record("fdr", "buffer_size=4096:buffer_max=23", "1 5000");
    let replay = folder.xray("replay log -m workload -F handle --no-fold");
    let ids = replay
        .lines()
        .filter_map(|line| line.split_once("handle(long)(")?.1.trim_end_matches(')').parse().ok());
    let ids: Vec<u64> = ids.collect();
    assert!(
        (400..5000).contains(&ids.len()) && ids.iter().copied().eq(5000 - ids.len() as u64..5000)
    );
    assert_eq!(folder.counts()["app::work(long)"], (0, 1));
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn a_buffer_that_clang_writes_twice_counts_once() {
    let folder = built("");
    folder.record("fdr", "", "0 20 blocked");
    assert_eq!(
        (folder.counts(), folder.notes()),
        (expected(1, 20), "note: ignored 1 buffer that the log has twice\n".to_owned())
    );
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn typed_events_cost_only_what_clang_cuts_off_and_pair_no_call_wrongly() {
    let folder = built("-DTYPED_EVENTS");
    folder.record("fdr", "buffer_size=4096:buffer_max=2000", "1 1000 typed");
    let (complete, _) = folder.counts()["app::round(long)"];
    assert!(
        (800..1000).contains(&complete) && folder.notes().contains("16 bytes for each typed event"),
        "{complete}"
    );
    let slowest = folder.json("slowest log -m workload -F round -n 1000 -f json");
    for call in slowest["calls"].as_array().unwrap().iter().filter(|call| call["cut"].is_null()) {
        assert_eq!(call["event_count"], 2);
    }
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn the_binary_of_another_build_is_noticed() {
    let folder = built("");
    folder.record("fdr", "", "1 20");
    folder.write("other.cc", "[[clang::xray_always_instrument]] int main() {}");
    folder.output("clang++-22", "-fxray-instrument other.cc -o other");
    assert!(
        folder
            .run(XRAY, "account log -m other")
            .stderr
            .contains("`other` seems to be from another build")
    );
}

#[test]
#[ignore = "needs clang-22 and libclang-rt-22-dev"]
fn a_program_and_its_shared_library_each_get_their_own_names() {
    let folder = Folder::new();
    folder.write("lib.cc", "[[clang::xray_always_instrument]] void in_library() {}");
    folder.write(
        "main.cc",
        "void in_library();
         [[clang::xray_always_instrument]] void in_program() { in_library(); in_library(); }
         [[clang::xray_never_instrument]] int main() { in_program(); }",
    );
    folder
        .output("clang++-22", "-fxray-instrument -fxray-shared -fPIC -shared lib.cc -o libwork.so");
    folder.output("clang++-22", "-fxray-instrument -fxray-shared main.cc ./libwork.so -o app");
    let mut app = folder.command("./app", "");
    app.env("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-basic");
    assert!(
        app.env("XRAY_BASIC_OPTIONS", "func_duration_threshold_us=0")
            .output()
            .unwrap()
            .status
            .success()
    );
    folder.rename_log();
    folder.xray("extract -s libwork.so -o libwork.yaml");

    for (maps, program, library) in [
        ("-m libwork.so", "#1", "in_library()"),
        ("-m app", "in_program()", "#16777217"),
        ("-m libwork.so -m app", "in_program()", "in_library()"),
        ("-m app -m libwork.yaml", "in_program()", "in_library()"),
        ("-m 0=app -m 1=libwork.so", "in_program()", "in_library()"),
    ] {
        let account = folder.json(&format!("account log -f json -s count {maps}"));
        let rows = account["functions"].as_array().unwrap().iter();
        let rows = rows.map(|row| {
            (row["complete_ns"]["count"].as_u64().unwrap(), row["name"].as_str().unwrap())
        });
        assert_eq!(BTreeMap::from_iter(rows), [(1, program), (2, library)].into(), "{maps}");
    }
}
