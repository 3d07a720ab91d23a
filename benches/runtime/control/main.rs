// Prints a line for each function of the runtime: its name, a tab, and its quickest time in
// microseconds. The traced functions and their list, `ALL`, are appended.

use std::hint::black_box;
use std::time::{Duration, Instant};

use xray_rt::{Recorder, Triggers, logging};

/// Times `work` for a tenth of a second, with `between` before each turn.
fn time_after<T>(name: &str, mut between: impl FnMut(), mut work: impl FnMut() -> T) {
    let (first, mut quickest) = (Instant::now(), Duration::MAX);
    while first.elapsed() < Duration::from_millis(100) {
        between();
        let start = Instant::now();
        black_box(work());
        quickest = quickest.min(start.elapsed());
    }
    println!("{name}\t{}", quickest.as_secs_f64() * 1e6);
}

fn time<T>(name: &str, work: impl FnMut() -> T) {
    time_after(name, || (), work);
}

fn once<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("{name}\t{}", start.elapsed().as_secs_f64() * 1e6);
    result
}

fn call_all() {
    black_box(&ALL).iter().for_each(|function| _ = function(1));
}

fn patching() {
    once("the first `patch`", || xray_rt::patch().unwrap());
    let recorder = Recorder::flight().start().unwrap();
    let [on, off] = [xray_rt::patch, xray_rt::unpatch].map(|turn| move || turn().unwrap());
    time_after("`patch`", || (off(), call_all()).0, on);
    time_after("`unpatch`", || (on(), call_all()).0, off);
    assert!(recorder.snapshot("/dev/null").unwrap().records >= 2 * ALL.len() as u64);

    let id = xray_rt::functions().unwrap()[ALL.len() / 2].id;
    time("`patch_function` and `unpatch_function`", || {
        xray_rt::patch_function(id).and_then(|()| xray_rt::unpatch_function(id)).unwrap();
    });
    time("`patch_matching` and `unpatch_matching`", || {
        let patterns = "Table::scan_*, shard_1::*, !*_5";
        assert!(xray_rt::patch_matching(patterns).unwrap() > 0);
        xray_rt::unpatch_matching(patterns).unwrap();
    });
    drop(recorder);
    time("`functions`", || assert_eq!(xray_rt::functions().unwrap().len(), ALL.len()));
    time("`patching_status`", xray_rt::patching_status);
    time("`set_handler` and `remove_handler`", || {
        xray_rt::set_handler(|_, _| ()).and_then(|()| xray_rt::remove_handler()).unwrap();
    });
}

fn recorders() {
    time("a flight recorder's `start` and `finish`", || {
        Recorder::flight().start().and_then(Recorder::finish).unwrap()
    });
    time("a stream's `start` and `finish`", || {
        Recorder::stream("stream.xray").start().and_then(Recorder::finish).unwrap()
    });
    let triggers = Triggers::new("triggers").min_interval(Duration::ZERO).panic().crash();
    let triggered = Recorder::flight().triggers(triggers.slow_call("*_0", Duration::from_secs(9)));
    time("the same with triggers", || triggered.clone().start().and_then(Recorder::finish).unwrap());

    let recorder = triggered.start().unwrap();
    call_all();
    time("`snapshot` of one call of each", || recorder.snapshot("snapshot.xray").unwrap());
    time("`snapshot_to`", || recorder.snapshot_to(std::io::sink()).unwrap());
    time("`trigger`", || recorder.trigger("asked").unwrap().unwrap());
    std::fs::remove_dir_all("triggers").unwrap();
    time("a thread that makes no traced call", || std::thread::spawn(|| ()).join().unwrap());
    time("a thread that makes one", || std::thread::spawn(|| ALL[1](1)).join().unwrap());
    drop(recorder);

    time("`logging`, from `select` to `flush`", || {
        logging::select("xray-fdr").and_then(|()| logging::init("no_file_flush=true")).unwrap();
        logging::finalize().and_then(|()| logging::visit_buffers(|it| _ = black_box(it))).unwrap();
        logging::flush().unwrap();
    });
}

fn commands() {
    let program = std::env::current_exe().unwrap();
    let run = |words: &str| {
        let words = words.replace("PID", &std::process::id().to_string());
        let mut xray = std::process::Command::new(std::env::var_os("XRAY").unwrap());
        xray.args(words.split(' ')).args(words.starts_with("record").then_some(&program));
        assert!(xray.env("IDLE", "1").output().unwrap().status.success());
    };
    time("a whole run that does nothing", || {
        std::process::Command::new(&program).env("IDLE", "1").output().unwrap()
    });
    time("`xray record` of that", || run("record"));
    once("`listen`", || xray_rt::listen().unwrap());
    time("`xray ps`", || run("ps"));
    time("`xray attach PID`", || run("attach PID"));
    time("`xray attach PID record 0s`", || run("attach PID record 0s -o attach.xray"));
    time_after("`xray attach PID off`", || run("attach PID on"), || run("attach PID off"));
    time_after("`xray attach PID on`", || run("attach PID off"), || run("attach PID on"));
    call_all();
    time("`xray attach PID snapshot`", || run("attach PID snapshot -o attach.xray"));
}

fn main() {
    if std::env::var_os("IDLE").is_none() {
        patching();
        recorders();
        commands();
    }
}
