//! The logs from which the tests of the HTML report make their pages.

use xray_fmt::{Action, Argument, FunctionId, Note, Record};

use crate::builder::Builder;

const MILLI: u64 = 1_000_000;

/// A method whose name differs from its fellows only in the middle.
fn repository(kind: &str) -> String {
    let path = "storage::persistence::relational::postgres::repositories::generated";
    format!("<{path}::{kind}Repository as {path}::Repository>::find")
}

/// 2,000 checkouts, of which each 100th takes `ranking` and a little more to rank the bestsellers.
/// That of customer 1999 is the slowest, and logs 40 events at once.
pub fn shop(ranking: u64) -> Builder {
    let [users, orders] = ["User", "Order"].map(repository);
    let mut log = Builder::ours(&[
        "shop::checkout/customer",
        "shop::note_order",
        "shop::rank",
        "shop::tick",
        &users,
        &orders,
    ]);
    let function = log.id("shop::tick");
    log.sampled().note(1, Note::Dropped { function, from: 9, until: Some(20) });
    log.thread(1, "main");
    let mut now = 1000;
    for customer in 0..2000 {
        log.enter_with(now, "shop::checkout", &[Argument::Unsigned(customer)]);
        log.call(now + 10, now + 10 + customer % 2, "shop::tick");
        log.call(now + 100, now + 400 + customer % 50, &users).call(now + 500, now + 800, &orders);
        for event in (1..=40).filter(|_| customer == 1999) {
            let text = if event == 21 { "error: no stock".into() } else { format!("step {event}") };
            log.event(now + 800 + event, text);
        }
        log.enter(now + 900, "shop::note_order");
        if customer % 100 == 99 {
            let took = ranking + customer * 500;
            log.call(now + 1000, now + 1000 + took, "shop::rank");
            now += took;
        }
        log.exit(now + 1100, "shop::note_order").exit(now + 1200, "shop::checkout");
        now += 500_000;
    }
    log
}

/// After quick requests, one is polled 1,500 times, and then waits for a commit on another thread.
/// That is preempted, runs, and syncs a file. The request is ready for a while before its last poll.
pub fn awaiting() -> Builder {
    let (handle, query) = ("app::handle", "db::query");
    let mut log = Builder::ours(&["async app::handle/id", "async db::query", "db::commit"]);
    log.sampled().thread(1, "executor");
    let first_poll = |log: &mut Builder, start: u64, id| {
        let arguments = [crate::builder::link(start, 0), Argument::Unsigned(id)];
        log.enter_with(start, handle, &arguments).poll(start + 10, query, start + 10, 0);
    };
    for id in 0..50 {
        let start = 1000 + id * 10_000;
        first_poll(&mut log, start, id);
        log.exit(start + 900, query).exit(start + 1000, handle);
    }
    let start = MILLI;
    first_poll(&mut log, start, 77);
    log.tail_exit(start + 900, query).tail_exit(start + 1000, handle);
    for number in 1..1500 {
        let now = start + u64::from(number) * 6000;
        log.poll(now, handle, start, number).woken(now - 1000, 1);
        log.poll(now + 10, query, start + 10, number);
        log.tail_exit(now + 900, query).tail_exit(now + 1000, handle);
    }
    log.slept(10 * MILLI, 55 * MILLI, 0).poll(55 * MILLI, handle, start, 1500).woken(50 * MILLI, 2);
    log.poll(55 * MILLI + 10, query, start + 10, 1500);
    log.exit(55 * MILLI + 900, query).exit(55 * MILLI + 1000, handle);

    log.thread(2, "writer").enter(10 * MILLI, "db::commit");
    log.preempted(10 * MILLI, 18 * MILLI, 3 * MILLI).event(18 * MILLI, "syncing");
    log.seen(30 * MILLI, "fsync", "/wal").slept(18 * MILLI, 50 * MILLI - 100, 0);
    log.event(50 * MILLI - 100, "synced").exit(50 * MILLI + 100, "db::commit");
    log
}

/// A log in which the function of each id is called for the times that `durations` gives.
fn flat<I: Iterator<Item = u32>>(names: &[String], durations: impl Fn(u32) -> I) -> Builder {
    let mut log = Builder::ours(&Vec::from_iter(names.iter().map(String::as_str)));
    log.thread(1, "");
    for function in (1..=names.len() as u32).filter_map(FunctionId::new) {
        for duration in durations(function.get()) {
            for (action, delta) in [(Action::Entry, 1), (Action::Exit, duration)] {
                log.record(Record::Function { action, function, delta });
            }
        }
    }
    log
}

pub fn equal_functions() -> Builder {
    flat(&Vec::from_iter((0..6000).map(|id| format!("app::f{id:04}"))), |_| [1000].into_iter())
}

/// 10,000 functions in 50 crates, whose names have `padding` more bytes.
pub fn whole_program(padding: usize) -> Builder {
    let name = |id| format!("crate{}::{}::Type{id}::method", id % 50, "m".repeat(padding));
    let durations = |id| (1..=12).map(move |call| 100 + id * call * call);
    flat(&Vec::from_iter((0..10_000).map(name)), durations)
}

/// 300 levels of one function, and `app::bottom` below them.
pub fn deep() -> Builder {
    let mut log = Builder::ours(&["app::descend", "app::bottom"]);
    log.thread(1, "");
    (0..300).for_each(|level| _ = log.enter(10 + level, "app::descend"));
    log.call(1000, MILLI, "app::bottom");
    (0..300).for_each(|level| _ = log.exit(MILLI + 10 + level, "app::descend"));
    log
}
