//! Reports that group functions by crate.

use xray_analysis::render::stacks::{self, Weight};
use xray_analysis::render::{Palette, crates};
use xray_analysis::{CrateRow, StackTree, View};
use xray_fmt::Note;

use crate::builder::Builder;
use crate::{filter, open, strings, text};

/// `app` calls `db`, which sleeps for 2 ms, and calls back a function that a note puts in `app`.
fn program() -> Builder {
    const MS: u64 = 1_000_000;
    let callback = "<db::Row as db::Visit>::visit";
    let mut log =
        Builder::ours(&["app::main", "db::query", "db::read", callback, "main", "zip::crc"]);
    log.note(1, Note::Crate { function: log.id(callback), name: "app" }).sampled();
    log.thread(1, "").enter(MS, "main").enter(2 * MS, "app::main").enter(3 * MS, "db::query");
    log.enter(4 * MS, "db::read").slept(4 * MS, 6 * MS, 0).exit(6 * MS, "db::read");
    log.call(6 * MS, 9 * MS, callback).exit(9 * MS, "db::query").exit(9 * MS, "app::main");
    log.exit(9 * MS, "main");
    log
}

fn table(view: &View<'_>) -> String {
    text(|out| crates::table(out, view.log(), &CrateRow::all(view).unwrap(), &Palette::default()))
}

#[test]
fn a_crate_has_the_self_time_and_the_calls_of_its_functions() {
    let log = open(program().bytes());
    let expected = "   self  self cpu  calls  functions  crate
1.00 ms   1.00 ms      1          1  (no crate)
4.00 ms   4.00 ms      2          2  app
3.00 ms   1.00 ms      2          2  db
";
    assert_eq!(table(&log.view()), expected);
    let reads = log.filter(&filter(|it| it.functions = strings(&["read"]))).unwrap();
    assert!(table(&reads).ends_with("crate\n2.00 ms      0 ns      1          1  db\n"));
}

#[test]
fn a_crate_with_a_dropped_function_has_bounds() {
    let log =
        open(program().dropped("db::read", 7_000_000, None).dropped("zip::crc", 0, None).bytes());
    let csv = text(|out| crates::csv(out, &log, &CrateRow::all(&log.view()).unwrap()));
    let expected = r#"4.000000e-03,4.000000e-03,2,2,"app"
">=3.000000e-03",">=1.000000e-03",">=2",">=2","db"
">=0.000000e+00","",">=0",">=0","zip"
"#;
    assert!(csv.ends_with(expected), "{csv}");
}

#[test]
fn stacks_of_crates_have_one_frame_for_calls_inside_a_crate() {
    let log = open(program().bytes());
    let tree = StackTree::of(&log.view()).unwrap().by_crate(&log);
    assert_eq!(
        text(|out| stacks::folded(out, &log, &tree, "", Weight::SelfTime)),
        "(no crate) 1000000\n(no crate);app 1000000\n(no crate);app;db 3000000\n(no crate);app;db;app 3000000\n"
    );
}
