//! Outputs for other tools, and those that are formatted on several cores.

use std::io::Write;

use xray_analysis::render::{self, Palette};
use xray_analysis::{Argument, Error, Log, StackTree, View, export};

use crate::builder::Builder;
use crate::open;

type Export = fn(&mut (dyn Write + Send), &View<'_>) -> Result<(), Error>;

const EXPORTS: &[Export] = &[
    |out, view| export::basic(out, view, true),
    |out, view| export::yaml(out, view, false),
    |out, view| export::trace_event(out, view, true),
    |out, view| export::perfetto(out, view),
    |out, view| export::parquet(out, view),
    |out, view| render::replay::text(out, view, true, &Palette::COLOR),
    |out, view| render::events::json(out, view).map(drop),
];

/// It fills several batches, and for Parquet, more row groups than there are cores.
fn long_log() -> Log {
    let calls = 160_000;
    let mut log = Builder::ours(&["f"]);
    for thread in [1, 2] {
        log.thread(thread, "worker");
        for time in (1..=calls).map(|call| 10 * call) {
            log.enter_with(time, "f", &[Argument::Unsigned(time)]);
            log.event(time + 1, time.to_string()).exit(time + 2, "f");
        }
    }
    open(log.bytes())
}

#[test]
fn the_output_is_the_same_with_any_number_of_cores_and_its_failure_is_an_error() {
    let log = long_log();
    for (place, export) in EXPORTS.iter().enumerate() {
        let [one, three] = [1, 3].map(|cores| {
            let mut out = Vec::new();
            export(&mut out, &log.view().with_cores(cores)).unwrap();
            out
        });
        assert!(one == three, "export {place}");

        let mut too_small = &mut vec![0; one.len() / 3][..];
        let result = export(&mut too_small, &log.view().with_cores(3));
        assert!(matches!(result, Err(Error::Write(_))), "export {place}");
    }
}

/// How many boxes have half of the flame graph of two threads, each with one call until `end`.
fn halves(names: [&str; 2], end: u64) -> usize {
    let mut log = Builder::ours(&names);
    log.thread(1, "").call(10, end, names[0]).thread(2, "").call(10, end, names[1]);
    let (log, mut svg) = (open(log.bytes()), Vec::new());
    render::flamegraph::svg(&mut svg, &log, &StackTree::of(&log.view()).unwrap(), "").unwrap();
    String::from_utf8(svg).unwrap().matches("ns, 50.00%)").count()
}

#[test]
fn a_flame_graph_has_calls_whose_times_sum_to_more_than_a_word() {
    assert_eq!(halves(["first", "second"], 3 << 62), 2);
}

#[test]
fn a_flame_graph_has_names_that_look_like_its_syntax() {
    for name in ["", "# comment", "retry 5 ", "404"] {
        assert_eq!(halves([name, "other"], 1000), 2, "{name:?}");
    }
}
