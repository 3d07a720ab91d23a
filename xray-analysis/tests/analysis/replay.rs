//! The call tree in time, and what is folded in it.

use xray_analysis::render::{Palette, replay};
use xray_analysis::{Argument, Cut};

use crate::builder::Builder;
use crate::open;

fn text(log: &mut Builder) -> String {
    let mut text = Vec::new();
    replay::text(&mut text, &open(log.bytes()).view(), true, &Palette::default()).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn repeats_are_folded_unless_their_arguments_or_events_differ() {
    let mut log = Builder::ours(&["main", "read", "parse", "scan", "send/to"]);
    log.thread(1, "main").enter(10, "main");
    for start in [100, 200, 300] {
        log.call(start, start + start / 100, "read").enter(start + 10, "parse");
        log.call(start + 11, start + 12, "scan")
            .call(start + 13, start + 15, "scan")
            .exit(start + 20, "parse");
    }
    for (start, to) in [(400, 'a'), (410, 'b')] {
        log.enter_with(start, "send", &[Argument::Char(to)])
            .event(start + 1, "ok")
            .exit(start + 5, "send");
    }
    let expected = "\
thread 1 (main)
  0.000000010s    490 ns  main  [cut: still open at the end]
  0.000000100s      6 ns    read  [×3 in turn, longest 3 ns]
  0.000000110s     30 ns    parse  [×3 in turn, longest 10 ns]
  0.000000111s      9 ns      scan  [×6, longest 2 ns]
  0.000000400s      5 ns    send(to='a')
  0.000000401s                » ok
  0.000000410s      5 ns    send(to='b')
  0.000000411s                » ok
";
    assert_eq!(text(log.cut(500, Cut::End, "main")), expected);
}

#[test]
fn a_call_too_large_to_buffer_still_has_its_duration_and_its_repeats_folded() {
    let mut log = Builder::ours(&["main", "f", "g"]);
    log.thread(1, "").call(2, 3, "g").enter(10, "main");
    (0..20_000).for_each(|step| _ = log.call(10 + 2 * step, 11 + 2 * step, "f"));
    log.exit(50_010, "main").call(50_020, 50_021, "g").thread(2, "").call(60_000, 60_001, "g");
    let expected = "\
thread 1
  0.000000002s      1 ns  g
  0.000000010s   50.0 µs  main
  0.000000010s   20.0 µs    f  [×20,000, longest 1 ns]
  0.000050020s      1 ns  g

thread 2
  0.000060000s      1 ns  g
";
    assert_eq!(text(&mut log), expected);
}
