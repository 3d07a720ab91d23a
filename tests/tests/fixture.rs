//! A log of each released version of the format is read whole by all later code.

use xray_analysis::{Argument, Outcome};
use xray_fmt::Cut;
use xray_tests::{Trace, source};

/// `xray-analysis/fixtures/version-1.rs` wrote this log. Never regenerate the log.
#[test]
fn a_log_with_notes_of_version_1_reads_whole() {
    let trace = Trace::without_program(&source("../xray-analysis/fixtures/version-1.xray"));
    assert_eq!(
        trace.called(),
        ["fixture::leaf", "fixture::request", "fixture::waiting", "fixture::wrap"]
    );
    assert_eq!(trace.log.sources()[0].notices().len(), 1, "only the pause is remarked on");

    let request = trace.call("request");
    assert_eq!(request.arguments, [Argument::Signed(-7), Argument::Length(3)]);
    assert_eq!(
        (request.thread.as_str(), request.duration.as_millis(), trace.complete("leaf")),
        ("worker", 20, 3)
    );
    assert_eq!(trace.cuts("wrap"), [Cut::Toggle, Cut::Start, Cut::End]);
    assert_eq!(trace.events(), [(b"id -7".to_vec(), 5), (vec![], 0), (b"select".to_vec(), 6)]);

    let waiting = trace.async_calls("waiting");
    let outcomes = Vec::from_iter(waiting.iter().map(|call| (call.outcome, call.polls)));
    assert_eq!(outcomes, [(Outcome::Finished, 2), (Outcome::Cancelled, 1)]);
}
