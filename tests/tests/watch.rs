//! `xray watch` sums a running program into a folder, and the program comes first.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use xray_analysis::{Folders, Interval, ViewFilter};
use xray_rt::xray;
use xray_tests::workload::*;
use xray_tests::{Running, Sandbox, stderr, succeed, time_asleep, wait_until, xray_command};

xray_tests::llvm_judges_every_log!();

/// Says `word`, and waits for [`Running::go_on`] or [`Running::stop`].
fn pause_at(word: &str) {
    println!("{word}");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

#[xray(args(id), err)]
fn request(id: u64, milliseconds: u64) -> Result<(), String> {
    leaves(3);
    sleep_ms(milliseconds);
    if id == 13 { Err("unlucky".into()) } else { Ok(()) }
}

fn serve() {
    while_busy(1, || _ = request(0, 1), || pause_at("ready"));
}

fn xray(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = Command::new(xray_command());
    command.args(arguments.split(' ')).current_dir(sandbox.path(""));
    command
}

fn printed(sandbox: &Sandbox, arguments: &str) -> String {
    String::from_utf8(succeed(&mut xray(sandbox, arguments)).stdout).unwrap()
}

/// `None` until the folder has an interval.
fn sums(folder: &Path) -> Option<Interval> {
    let (folders, filter) = (Folders::open(&[folder.to_owned()]).ok()?, ViewFilter::default());
    Some(folders.summary(&folders.period(&filter).unwrap(), &filter).unwrap().interval().clone())
}

fn calls(folder: &Path, name: &str) -> u64 {
    let functions = sums(folder).into_iter().flat_map(|interval| interval.functions);
    functions.filter(|it| it.name.ends_with(name)).map(|it| it.durations.count).sum()
}

#[test]
fn a_commands_calls_are_counted_across_processes_and_restarts_and_its_worst_are_logs() {
    let sandbox = Sandbox::new(|| {
        join(fork(|| leaves(1000)));
        outer(|| (0..50).for_each(|id| _ = request(id, if id == 7 { 300 } else { 0 })));
        println!("the program's own output");
        std::process::exit(42);
    });
    for run in 1..=2 {
        let output = sandbox
            .watch(&["--worst", "request", "--interval", "100ms", "--keep", "2"])
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &*stderr(&output)), (Some(42), ""));
        assert!(output.stdout.ends_with(b"the program's own output\n"));
        let counts = ["leaf", "request", "outer"].map(|name| calls(&sandbox.path("watched"), name));
        assert_eq!(counts, [1150 * run, 50 * run, run]);
    }
    assert!(printed(&sandbox, "slowest watched --arg id=7").contains("blocked for"));
    assert!(printed(&sandbox, "replay watched --arg id=13").contains("unlucky"));
    for call in sums(&sandbox.path("watched")).unwrap().kept {
        assert!(sandbox.trace(Path::new("watched").join(call.file())).complete("request") > 0);
    }
}

#[test]
fn the_program_never_waits_for_a_stopped_watcher_and_what_that_missed_is_counted() {
    const CALLS: u64 = 6_000_000;
    let sandbox = Sandbox::new(|| {
        leaf(0);
        pause_at("ready");
        assert!(time_asleep(|| leaves(CALLS - 1)) < Duration::from_millis(900));
        pause_at("done");
    });
    let mut watcher =
        Running::until_ready(&mut sandbox.watch(&["--interval", "50ms", "--keep", "0"]));
    send_signal(watcher.0.id() as i32, libc::SIGSTOP);
    watcher.go_on();
    watcher.expect("done");
    send_signal(watcher.0.id() as i32, libc::SIGCONT);
    let folder = sandbox.path("watched");
    wait_until("the loss is in the folder", || {
        sums(&folder).is_some_and(|it| !it.losses.is_empty())
    });
    assert_eq!(watcher.stop(), Some(0));
    let (lost, counted) = (sums(&folder).unwrap().losses["stalled"], calls(&folder, "leaf"));
    // A call on either side of the gap can have one record.
    assert!((2 * counted + lost).abs_diff(2 * CALLS) <= 4, "{counted} calls, {lost} lost");
    assert!(stderr(&succeed(&mut xray(&sandbox, "account watched"))).contains("did not keep up"));
}

#[test]
fn the_program_runs_on_when_its_watcher_is_killed() {
    let sandbox = Sandbox::new(|| {
        leaf(0);
        pause_at("ready");
        assert!(time_asleep(|| leaves(6_000_000)) < Duration::from_millis(900));
        println!("done");
    });
    let mut watcher = Running::until_ready(&mut sandbox.watch(&[]));
    watcher.0.kill().unwrap();
    watcher.go_on();
    watcher.expect("done");
}

#[test]
fn two_hundred_kills_lose_nothing_that_was_written() {
    let sandbox = Sandbox::new(serve);
    let mut service = Running::until_ready(sandbox.command(&[]).env("XRAY_OPTIONS", "listen=true"));
    let watch =
        format!("watch -o watched --interval 10ms --max-size 1MiB --pid {}", service.0.id());
    let (folder, mut counted) = (sandbox.path("watched"), 0);
    for kill in 0..200 {
        let mut watcher = Running(xray(&sandbox, &watch).stderr(Stdio::null()).spawn().unwrap());
        wait_until("more calls are written", || {
            assert_eq!(watcher.0.try_wait().unwrap(), None);
            calls(&folder, "request") > counted
        });
        counted = calls(&folder, "request");
        std::thread::sleep(Duration::from_micros(kill * 7919 % 20_000));
        drop(watcher);
        let interval = sums(&folder).unwrap();
        assert!(calls(&folder, "request") >= counted);
        assert_eq!(interval.remarks, [""; 0]);
        assert!(interval.kept.iter().all(|call| folder.join(call.file()).exists()));
        // Nothing is counted twice, since a request takes a millisecond.
        counted = calls(&folder, "request");
        assert!(counted <= (interval.end - interval.start) / 1_000_000 + 100);
    }
    let kib =
        String::from_utf8(succeed(Command::new("du").arg("-sk").arg(&folder)).stdout).unwrap();
    assert!(kib.split_whitespace().next().unwrap().parse::<u64>().unwrap() <= 1024, "{kib}");
    assert!(printed(&sandbox, "slowest watched").contains("request"));
    assert_eq!(service.stop(), Some(0));
}

#[test]
fn watching_a_pid_refuses_mistakes_and_ends_with_a_signal_or_with_the_process() {
    let sandbox = Sandbox::new(serve);
    let mut service = Running::until_ready(sandbox.command(&[]).env("XRAY_OPTIONS", "listen=true"));
    let pid = service.0.id();
    let watch = |options: &str| xray(&sandbox, &format!("watch --pid {pid} {options}"));
    let refusal = |options| stderr(&watch(options).output().unwrap());
    assert!(refusal("-o first --worst reqest").contains("watch::request"));
    assert!(!sandbox.path("first").exists());

    let [mut first, mut second] = ["first", "second"]
        .map(|it| Running(watch(&format!("-o {it} --interval 20ms")).spawn().unwrap()));
    wait_until("both have calls", || {
        ["first", "second"].iter().all(|it| calls(&sandbox.path(it), "request") > 0)
    });
    assert!(refusal("-o first").contains("another `xray watch` writes to"));
    assert!(refusal("-o .").contains("neither empty nor"));
    send_signal(first.0.id() as i32, libc::SIGTERM);
    assert_eq!(first.stop(), Some(0));
    assert_eq!((service.stop(), second.stop()), (Some(0), Some(0)));
}

#[test]
#[ignore = "needs unshare, and user namespaces for a small tmpfs"]
fn a_full_disk_loses_nothing_if_it_has_room_again() {
    let sandbox = Sandbox::new(|| {
        let watcher_said = |text| fs::read_to_string("said").unwrap().contains(text);
        leaves(100);
        wait_until("calls are written", || calls(Path::new("disk/watched"), "leaf") == 100);
        wait_until("the disk is full", || {
            let mut filler =
                fs::File::options().create(true).append(true).open("disk/filler").unwrap();
            while filler.write_all(&[0; 4096]).is_ok() {}
            watcher_said("No space left")
        });
        leaves(100);
        assert_eq!(calls(Path::new("disk/watched"), "leaf"), 100);
        fs::remove_file("disk/filler").unwrap();
        wait_until("all calls are written", || calls(Path::new("disk/watched"), "leaf") == 200);
        wait_until("the watcher says so", || watcher_said("can be written again"));
    });
    fs::create_dir(sandbox.path("disk")).unwrap();
    let script = r#"mount -t tmpfs -o size=2m none disk && exec "$@" 2>said"#;
    let watch = ["watch", "-o", "disk/watched", "--interval", "50ms", "--max-size", "1MiB", "--"];
    let wrapper =
        [&["unshare", "-rm", "sh", "-c", script, "sh", xray_command()][..], &watch].concat();
    succeed(&mut sandbox.command(&wrapper));
}

/// The response, or nothing if nobody listens.
fn get(address: &str, path: &str) -> String {
    let mut response = String::new();
    let _ = TcpStream::connect(address).and_then(|mut server| {
        write!(server, "GET {path} HTTP/1.0\r\n\r\n")?;
        server.read_to_string(&mut response)
    });
    response
}

/// A watcher of requests of which 3 in 100 take 50 ms; and its metrics' address.
fn with_metrics() -> (Sandbox, Running, String) {
    let sandbox = Sandbox::new(|| {
        let round = || (0..100).for_each(|id| _ = request(id, if id < 3 { 50 } else { 0 }));
        while_busy(1, round, || pause_at("ready"));
    });
    let mut command =
        sandbox.watch(&["--worst", "request", "--interval", "200ms", "--metrics", "0"]);
    let mut watcher = Running::until_ready(command.stderr(Stdio::piped()));
    let line = BufReader::new(watcher.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let address = line.split('/').nth(2).unwrap().to_owned();
    (sandbox, watcher, address)
}

#[test]
fn metrics_are_on_loopback_and_outlast_clients_that_are_silent_or_wrong() {
    let (_sandbox, mut watcher, address) = with_metrics();
    assert!(address.starts_with("127.0.0.1:"));
    let _silent = TcpStream::connect(&address).unwrap();
    assert!(get(&address, "/").starts_with("HTTP/1.1 404"));
    assert!(get(&address, "two words").starts_with("HTTP/1.1 400"));
    let series = r#"xray_call_duration_seconds_count{function="watch::request"}"#;
    wait_until("requests are counted", || get(&address, "/metrics").contains(series));
    assert_eq!(watcher.stop(), Some(0));
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_answers_the_manuals_query_and_its_exemplars_are_kept_logs() {
    let (sandbox, mut watcher, address) = with_metrics();
    let config = format!(
        "scrape_configs: [{{job_name: xray, scrape_interval: 200ms, static_configs: [{{targets: ['{address}']}}]}}]"
    );
    fs::write(sandbox.path("prometheus.yml"), config).unwrap();
    let server =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().to_string();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--enable-feature=exemplar-storage",
    ]);
    prometheus.arg(format!("--web.listen-address={server}")).current_dir(sandbox.path(""));
    let _prometheus = Running(prometheus.stderr(Stdio::null()).spawn().unwrap());
    let ask = |kind: &str, query: &str| {
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        let response = get(&server, &format!("/api/v1/{kind}?query={query}"));
        let body = response.split_once("\r\n\r\n").map_or("", |(_, body)| body);
        serde_json::from_str::<Value>(body).unwrap_or_default()["data"].clone()
    };

    let manual = include_str!("../../docs/watch.md");
    let query = manual.split("```promql\n").nth(1).unwrap().split("```").next().unwrap();
    let query = query.replace("shop::checkout", "watch::request");
    wait_until("the p99 is that of the slow requests", || {
        let p99 =
            ask("query", &query)["result"][0]["value"][1].as_str().and_then(|it| it.parse().ok());
        p99.is_some_and(|seconds: f64| seconds > 0.03)
    });
    let mut log = None;
    wait_until("there is an exemplar", || {
        let series = ask("query_exemplars", "xray_call_duration_seconds_bucket");
        log = series[0]["exemplars"][0]["labels"]["log"].as_str().map(str::to_owned);
        log.is_some()
    });
    assert!(
        printed(&sandbox, &format!("slowest watched/{}", log.unwrap())).contains("watch::request")
    );
    assert_eq!(watcher.stop(), Some(0));
}
