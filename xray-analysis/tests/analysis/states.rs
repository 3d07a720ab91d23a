//! Thread states, and the wakes of async calls.

use xray_analysis::{Argument, Callers, Cut, Log, StateSpan, ThreadState, Visitor};
use xray_fmt::{Note, Usage};

use crate::builder::Builder;
use crate::open;

/// Each span as `state start..end innermost`, with its page faults if it has any.
fn states(log: &Log) -> Vec<String> {
    struct States<'a>(&'a Log, Vec<String>);
    impl<'log> Visitor<'log> for States<'_> {
        fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
            let state = match span.state {
                ThreadState::Running => format!("{} faults", span.page_faults),
                ThreadState::Preempted => "preempted".to_owned(),
                ThreadState::Blocked(None) => "blocked".to_owned(),
                ThreadState::Blocked(Some(call)) => format!("{}({})", call.name, call.detail),
                ThreadState::Unknown => "unknown".to_owned(),
            };
            let inside = callers.innermost().map_or("-", |it| &self.0.function(it.function).name);
            self.1.push(format!("{state} {:?} {inside}", span.during));
        }
    }
    let mut states = States(log, Vec::new());
    log.view().visit(&mut states).unwrap();
    states.1
}

fn inside_a_call() -> Builder {
    let mut log = Builder::ours(&["f"]);
    log.sampled().thread(1, "main").enter(100, "f");
    log
}

#[test]
fn time_off_the_cpu_goes_to_the_last_gap_as_far_as_it_fits() {
    let mut log = inside_a_call();
    log.seen(500, "fsync", "/wal").slept(50, 1100, 250).exit(1100, "f");
    log.enter(1300, "f").preempted(1100, 1400, 150).exit(1400, "f");
    assert_eq!(
        states(&open(log.bytes())),
        ["fsync(/wal) 300..1100 f", "preempted 1250..1300 f", "preempted 1300..1400 f"]
    );
}

#[test]
fn page_faults_go_by_time_on_the_cpu() {
    let usage = Usage { since: 50, cpu_nanos: 500, sleeps: 0, preemptions: 0, page_faults: 100 };
    let log = open(inside_a_call().note(550, Note::Usage(usage)).exit(550, "f").bytes());
    assert_eq!(states(&log), ["10 faults 50..100 f", "90 faults 100..550 f"]);
}

#[test]
fn a_thread_that_was_seen_running_without_cpu_time_was_preempted() {
    let states_with = |cpu_nanos| {
        let usage = Usage { since: 100, cpu_nanos, sleeps: 1, preemptions: 1, page_faults: 0 };
        let mut log = inside_a_call();
        log.seen(150, "running", "").note(1100, Note::Usage(usage)).exit(1100, "f");
        states(&open(log.bytes()))
    };
    assert_eq!(states_with(100), ["preempted 200..1100 f"]);
    assert_eq!(states_with(700), ["blocked 800..1100 f"]);
}

#[test]
fn a_stall_by_the_tracer_is_not_blocked_time() {
    let mut log = inside_a_call();
    log.note(600, Note::Stall(500)).slept(100, 700, 100).exit(700, "f");
    assert_eq!(states(&open(log.bytes())), [""; 0]);
}

#[test]
fn a_stall_before_a_sampled_stretch_hides_none_of_its_sleep() {
    let mut log = inside_a_call();
    log.note(600, Note::Stall(400)).note(800, Note::Stall(50)).slept(700, 1100, 50).exit(1100, "f");
    assert_eq!(states(&open(log.bytes())), ["blocked 800..1100 f"]);
}

#[test]
fn only_a_look_tells_the_state_after_the_last_record() {
    let mut log = inside_a_call();
    log.seen(500, "futex", "0x10").cut(900, Cut::End, "f");
    log.thread(2, "open").enter(200, "f");
    log.thread(3, "idle").call(200, 300, "f").seen(500, "epoll_wait", "");
    assert_eq!(
        states(&open(log.bytes())),
        ["futex(0x10) 100..900 f", "unknown 200..900 f", "epoll_wait() 300..900 -"]
    );
}

#[test]
fn missing_records_are_an_unknown_state() {
    let mut log = inside_a_call();
    log.note(200, Note::Unknown).note(600, Note::Known).exit(700, "f");
    assert_eq!(states(&open(log.bytes())), ["unknown 200..600 f"]);
}

#[test]
fn throttling_is_found_by_time() {
    let mut log = Builder::ours(&["f"]);
    log.note(1, Note::Throttled { from: 200, to: 300, nanos: 50 });
    let log = open(log.thread(1, "main").call(100, 900, "f").bytes());
    let thread = log.thread_indexes().next().unwrap();
    let throttled =
        [100..200, 250..260, 100..900, 300..900].map(|it| log.was_throttled(thread, &it));
    assert_eq!(throttled, [false, true, true, false]);
    assert!(!log.is_sampled(thread));
}

#[test]
fn a_wake_splits_the_waits_of_a_task_and_of_its_callees() {
    let mut log = Builder::ours(&["async task/id", "async query", "spawn"]);
    log.thread(1, "worker").poll(100, "task", 100, 0).made(40, 2);
    log.record(Argument::Unsigned(7).to_record());
    log.poll(110, "query", 110, 0).tail_exit(120, "query").tail_exit(130, "task");
    log.poll(500, "task", 100, 1).woken(400, 9);
    log.poll(510, "query", 110, 1).exit(520, "query").exit(530, "task");
    let log = open(log.thread(2, "main").call(30, 50, "spawn").bytes());

    let mut spans = Vec::new();
    log.view().async_calls(|span| spans.push(span.clone())).unwrap();
    let [query, task] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!((query.queued(), query.ready(), query.made), (0, 110, None));
    assert_eq!((task.queued(), &task.ready_waits[..]), (60, &[(Some(query.function), 100)][..]));
    assert_eq!(task.arguments, [Argument::Unsigned(7)]);
    let maker = log.thread_of(task.made.unwrap(), task.thread.unwrap()).unwrap();
    assert_eq!(log.thread(maker).name, "main");
}
