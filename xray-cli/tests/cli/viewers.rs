//! The picture and the exports, each judged by the program that people open it with.

use serde_json::{Value, json};
use xray_fmt::{Argument, Moment, Note, Usage};

use crate::builder::{Builder, UNIX_NANOS};
use crate::{Folder, server};

pub const MARKUP: &str = "</script><img src=x onerror=\"document.title='run'\"><!--&amp;";

pub fn marked_up() -> Builder {
    let name = MARKUP.replace('/', "");
    let mut log = Builder::ours(&["main", &name, "quick"]);
    log.thread(1, MARKUP).enter(10, "main");
    for (start, duration) in [(100, 10), (200, 12), (300, 5000)] {
        log.enter_with(start, &name, &[Argument::Unsigned(start)]).event(start + 1, MARKUP);
        log.call(start + 2, start + 3, "quick")
            .call(start + 4, start + 5, "quick")
            .exit(start + duration, &name);
    }
    log.exit(10_010, "main");
    log
}

#[test]
fn a_flame_graph_has_each_stacks_time_and_no_markup_from_the_log() {
    let picture = Folder::with_log(marked_up().bytes()).xray("flamegraph log");
    assert!(
        picture.contains("<title>main (10,000 ns, 100.00%)</title>")
            && picture.contains("<title>quick (6 ns, 0.06%)</title>")
    );
    assert!(picture.contains("&lt;img src=x") && !picture.contains("<img"));
    let mut instant = Builder::ours(&["f"]);
    instant.header.frequency *= 3;
    let picture =
        Folder::with_log(instant.thread(1, "").call(10, 11, "f").bytes()).xray("flamegraph log");
    assert!(picture.contains("no time in calls"));
}

impl Folder {
    /// The rows that Perfetto's engine gives for `query` on `trace`, without the heading.
    fn perfetto(&self, trace: &str, query: &str) -> Vec<String> {
        let tool = std::env::var("XRAY_PERFETTO_SQL").expect(
            "XRAY_PERFETTO_SQL names a command that takes a trace and a query, and prints CSV",
        );
        let output = self.command(&tool, trace).arg(query).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .skip(1)
            .filter(|row| !row.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// The rows that DuckDB gives for `query`.
    fn duckdb(&self, query: &str) -> Value {
        let script =
            "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
        let output = self.command("python3", "-c").args([script, query]).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// A second process with the same pid, which began 1 µs later and makes calls at equal times.
fn with_second_log() -> Folder {
    let folder = Folder::with_log(server(9000).bytes());
    let mut other = Builder::ours_from(
        Moment { ticks: 500_000, unix_nanos: UNIX_NANOS + 1000 },
        &["outer", "db::query"],
    );
    other.thread(10, "other").enter(500_100, "outer").call(500_100, 500_100, "db::query");
    folder.write("other", other.call(500_100, 500_400, "db::query").exit(500_400, "outer").bytes());
    folder
}

#[test]
#[ignore = "needs XRAY_PERFETTO_SQL"]
fn perfetto_reads_both_exports_with_threads_nesting_arguments_events_and_cuts() {
    let folder = with_second_log();
    let slices = "select thread.name as thread_name, ts - (select min(ts) from slice), dur, depth, slice.name, \
        coalesce(extract_arg(slice.arg_set_id, 'debug.id'), extract_arg(slice.arg_set_id, 'args.id'), \
        extract_arg(slice.arg_set_id, 'debug.cut'), extract_arg(slice.arg_set_id, 'args.cut'), '') \
        from slice join thread_track on track_id = thread_track.id join thread using (utid) order by 1, 2, 4, 3";
    let server = [
        "server,0,18000,0,app::serve,end",
        "server,1000,1500,1,app::handle,1",
        "server,1100,0,2,GET /1,",
        "server,1200,1000,2,db::query,",
        "server,4000,9500,1,app::handle,2",
        "server,4100,0,2,GET /2,",
        "server,4200,9000,2,db::query,",
    ];
    let other =
        ["other,100,300,0,outer,", "other,100,0,1,db::query,", "other,100,300,1,db::query,"];
    for trace in ["trace.pftrace", "trace.json"] {
        folder.xray(&format!("convert log other -T server -T other -o {trace}"));
        assert_eq!(folder.perfetto(trace, slices), [&other[..], &server].concat(), "{trace}");
        let faults =
            "select name from stats where severity in ('error', 'data_loss') and value > 0";
        assert_eq!(folder.perfetto(trace, faults), [""; 0], "{trace}");
    }
}

#[test]
#[ignore = "needs XRAY_PERFETTO_SQL"]
fn perfetto_has_overlapping_async_calls_on_tracks_of_their_own_with_sources_and_the_wall_clock() {
    let mut log = Builder::ours(&["async fetch"]);
    log.thread(1, "")
        .poll(10, "fetch", 10, 0)
        .tail_exit(11, "fetch")
        .poll(20, "fetch", 20, 0)
        .tail_exit(22, "fetch");
    log.poll(30, "fetch", 10, 1).exit(31, "fetch").poll(40, "fetch", 20, 1).exit(42, "fetch");
    let folder = Folder::with_log(log.poll(50, "fetch", 50, 0).tail_exit(53, "fetch").bytes());
    folder.xray("convert log -o trace.pftrace");
    let query = format!(
        "select ts - {UNIX_NANOS}, dur, depth, extract_arg(slice.arg_set_id, 'debug.busy_ns'), \
        coalesce(extract_arg(slice.arg_set_id, 'debug.cut'), ''), extract_arg(slice.arg_set_id, 'source.file_name') \
        from slice join process_track on track_id = process_track.id order by ts"
    );
    assert_eq!(
        folder.perfetto("trace.pftrace", &query),
        ["10,21,0,2,,src/main.rs", "20,22,0,4,,src/main.rs", "50,3,0,3,end,src/main.rs"]
    );
}

#[test]
#[ignore = "needs XRAY_PERFETTO_SQL"]
fn perfetto_has_every_call_of_a_deep_recursion_at_its_true_length() {
    const DEPTH: u64 = 1200;
    let mut log = Builder::ours(&["f"]);
    log.thread(1, "deep");
    for level in 1..=DEPTH {
        log.enter(10 * level, "f").event(10 * level + 1, "event");
    }
    for level in (1..=DEPTH).rev() {
        log.exit(100_000 - 10 * level, "f");
    }
    let folder = Folder::with_log(log.bytes());
    let query = "select coalesce(track.name, thread.name), count(*), max(depth), \
        sum(dur = 99980 - 2 * (ts - (select min(ts) from slice))) \
        from slice join track on track_id = track.id left join thread_track on track_id = thread_track.id \
        left join thread using (utid) where slice.name = 'f' group by track_id order by min(ts)";
    for trace in ["trace.pftrace", "trace.json"] {
        folder.xray(&format!("convert log -o {trace}"));
        let tracks = [
            "deep,500,499,500",
            "\"deep 1, levels 501 to 1000\",500,499,500",
            "\"deep 1, levels 1001 to 1500\",200,199,200",
        ];
        assert_eq!(folder.perfetto(trace, query), tracks, "{trace}");
    }
}

#[test]
#[ignore = "needs XRAY_PERFETTO_SQL"]
fn perfetto_keeps_the_length_of_a_call_during_which_the_wall_clock_was_set_back() {
    let mut log = Builder::ours(&["f"]);
    let stepped = |ticks| Moment { ticks, unix_nanos: UNIX_NANOS + ticks - 1_000_000_000 };
    log.note(1, Note::Clock(stepped(500))).thread(1, "").call(100, 900, "f");
    let folder = Folder::with_log(log.ending_at(stepped(1000)));
    folder.xray("convert log -o trace.pftrace");
    let slice = format!("{},800", stepped(100).unix_nanos);
    assert_eq!(folder.perfetto("trace.pftrace", "select ts, dur from slice"), [slice]);
}

/// `submit` spawns a task. While that waits, `commit` syncs a file and wakes it.
fn spawned_and_woken() -> Folder {
    let mut log = Builder::ours(&["submit", "commit", "async task"]);
    log.sampled().thread(1, "main").call(100, 200, "submit").enter(400, "commit");
    log.seen(600, "fsync", "/wal").slept(400, 900, 50).event(900, "synced").exit(950, "commit");
    log.thread(2, "worker").poll(300, "task", 300, 0).made(150, 1).tail_exit(320, "task");
    log.slept(320, 1000, 0).poll(1000, "task", 300, 1).woken(920, 1);
    let usage = Usage { since: 1000, cpu_nanos: 30, sleeps: 0, preemptions: 1, page_faults: 8 };
    Folder::with_log(log.note(1100, Note::Usage(usage)).exit(1100, "task").bytes())
}

#[test]
#[ignore = "needs XRAY_PERFETTO_SQL"]
fn perfetto_has_each_threads_states_and_arrows_from_spawns_and_wakes_to_their_polls() {
    let folder = spawned_and_woken();
    folder.xray("convert log -o all.pftrace");
    folder.xray("convert log -F commit -o commit.pftrace");
    let states = format!(
        "select thread.name as thread_name, ts - {UNIX_NANOS}, dur, slice.name, coalesce( \
        extract_arg(slice.arg_set_id, 'debug.on'), extract_arg(slice.arg_set_id, 'debug.count'), '') \
        from slice join thread_track on track_id = thread_track.id join thread using (utid) \
        where thread_track.name like '%, state' order by 1, 2"
    );
    let expected = [
        "main,450,450,blocked in fsync,/wal",
        "worker,320,680,blocked,",
        "worker,1000,30,page faults,8",
        "worker,1030,70,preempted,",
    ];
    assert_eq!(folder.perfetto("all.pftrace", &states), expected);
    assert_eq!(folder.perfetto("commit.pftrace", &states), expected[..1]);

    let arrows = format!(
        "select caller.name as caller_name, source.name as source_name, source.ts - {UNIX_NANOS}, \
        target.name, target.ts - {UNIX_NANOS} \
        from flow join slice source on slice_out = source.id join slice target on slice_in = target.id \
        join slice caller on source.parent_id = caller.id order by 3"
    );
    assert_eq!(
        folder.perfetto("all.pftrace", &arrows),
        ["submit,spawn,150,task,300", "commit,wake,920,task,1000"]
    );
}

#[test]
#[ignore = "needs python3 with duckdb"]
fn duckdb_reads_cpu_times_ready_times_and_parents_which_are_null_where_unknown() {
    let folder = spawned_and_woken();
    folder.write("old", server(1000).bytes());
    folder.xray("convert log -o new.parquet");
    folder.xray("convert old -o old.parquet");
    let columns = "c.cpu_ns, c.preempted_ns, c.blocked_ns, c.page_faults, c.ready_ns, c.queued_ns";
    let new = format!(
        "select c.function, {columns}, p.function from 'new.parquet' c \
        left join 'new.parquet' p on c.spawned_by = p.id where c.kind != 'poll' order by c.start_ns"
    );
    assert_eq!(
        folder.duckdb(&new),
        json!([
            ["submit", 100, 0, 0, 0, null, null, null],
            ["task", 50, 70, 0, 8, 80, 150, "submit"],
            ["commit", 100, 0, 450, 0, null, null, null]
        ])
    );
    let old = format!("select distinct coalesce({columns}, spawned_by) from 'old.parquet' c");
    assert_eq!(folder.duckdb(&old), json!([[null]]));
}

#[test]
#[ignore = "needs python3 with duckdb"]
fn duckdb_reads_each_call_with_its_parent_and_runs_the_manuals_query() {
    let folder = with_second_log();
    folder.xray("convert log -o a.parquet");
    folder.xray("convert other -o b.parquet");
    let rows = |query| folder.duckdb(query);
    let with_parents = "select c.host, c.pid, c.thread_name, epoch_us(c.time) % 1000, c.duration_ns, c.self_ns, c.arguments, p.function, p.cut \
        from 'a.parquet' c join 'a.parquet' p on c.parent = p.id where c.function = 'app::handle' order by c.id";
    let handle = |micros, duration, id| {
        json!([
            "host",
            77,
            "server",
            micros,
            duration,
            500,
            format!("{{\"id\":{id}}}"),
            "app::serve",
            "end"
        ])
    };
    assert_eq!(rows(with_parents), json!([handle(2, 1500, 1), handle(5, 9500, 2)]));
    let flush = "select function, kind, duration_ns, self_ns from 'a.parquet' where function like 'app::flush%' order by 3";
    assert_eq!(
        rows(flush),
        json!([
            ["app::flush (polls)", "poll", 100, 100],
            ["app::flush (polls)", "poll", 200, 200],
            ["app::flush", "async", 5200, 5200]
        ])
    );

    let manual = include_str!("../../../docs/commands.md");
    let query = manual.split_once("```sql\n").unwrap().1.split_once("```").unwrap().0;
    assert_eq!(rows(query), json!([["host", 4, 9000]]));
    let mut quick = Builder::ours(&["db::query"]);
    folder.write("quick", quick.thread(1, "").short(10, 500, &[("db::query", 996)]).bytes());
    folder.xray("convert quick -o c.parquet");
    assert_eq!(rows(query), json!([["host", 1000, null]]));
}

#[test]
#[ignore = "needs python3 with duckdb"]
fn duckdb_reads_how_calls_ended_and_when_functions_were_dropped() {
    use xray_fmt::{Note, ResultKind};

    let ended = |kind, text| Note::Result { kind, text };
    let mut log = Builder::ours(&["parse", "async fetch", "hash"]);
    log.thread(1, "").call(10, 20, "parse");
    log.enter(30, "parse").note(35, ended(ResultKind::Value, "7")).exit(40, "parse");
    log.enter(50, "parse").note(55, ended(ResultKind::Panic, "")).exit(60, "parse");
    log.poll(100, "fetch", 100, 0).tail_exit(110, "fetch").poll(200, "fetch", 100, 1);
    log.note(205, ended(ResultKind::Error, "no route")).exit(210, "fetch");
    let folder =
        Folder::with_log(log.dropped("hash", 70, Some(90)).dropped("hash", 150, None).bytes());
    folder.xray("convert log -o log.parquet");
    let query = "select kind, start_ns, duration_ns, dropped_ns, result, result_text \
        from 'log.parquet' order by start_ns, kind";
    assert_eq!(
        folder.duckdb(query),
        json!([
            ["call", 10, 10, null, null, null],
            ["call", 30, 10, null, "value", "7"],
            ["call", 50, 10, null, "panic", ""],
            ["dropped", 70, null, 20, null, null],
            ["async", 100, 110, null, "error", "no route"],
            ["poll", 100, 10, null, null, null],
            ["dropped", 150, null, 60, null, null],
            ["poll", 200, 10, null, "error", "no route"]
        ])
    );
}
