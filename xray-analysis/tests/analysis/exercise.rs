//! Makes every report of some bytes, and checks what must hold of any input. The property tests
//! and the fuzz targets share this.

use std::io::sink;
use std::time::Duration;

use xray_analysis::render::dot::{Marking, Style};
use xray_analysis::render::stacks::Weight;
use xray_analysis::render::{self, Palette};
use xray_analysis::{
    Account, AccountRow, CallGraph, Coverage, CpuSide, CrateRow, Diff, Error, Input, Log, Rank,
    StackTree, Statistic, View, ViewFilter, export,
};

/// Bytes may be refused as no log, but a log that opens must give every report.
pub fn exercise(bytes: &[u8]) {
    let Ok(log) = Log::from_bytes(bytes) else { return };
    for damage in &log.sources()[0].damage {
        assert!(log.sources()[0].yaml.is_none() && damage.bytes.end <= bytes.len());
    }
    let filter = ViewFilter {
        min_duration: Some(Duration::from_nanos(20)),
        arguments: vec!["1".to_owned()],
        events: vec!["a".to_owned()],
        deduce_exits: true,
        polls: true,
        ..ViewFilter::default()
    };
    reports(&log.view()).unwrap();
    reports(&log.filter(&filter).unwrap()).unwrap();
    _ = render::dump::text(&mut sink(), &log.sources()[0], true);

    // Two logs with different clocks.
    let other =
        [&bytes[..8], &1_234_567_u64.to_le_bytes(), bytes.get(16..).unwrap_or_default()].concat();
    if let Ok(both) = Log::read([Input::from_bytes("a", bytes), Input::from_bytes("b", other)]) {
        Account::of(&both.view().with_cores(3)).unwrap();
    }
}

fn reports(view: &View<'_>) -> Result<(), Error> {
    let (log, palette, mut text) = (view.log(), &Palette::default(), Vec::new());
    let out = &mut text;
    log.sources()[0].notices().iter().for_each(|notice| out.extend(notice.to_string().bytes()));
    out.extend(view.notices(true).concat().bytes());
    view.why_no_calls()?;

    let account = Account::of(view)?;
    assert_eq!(Account::of(&view.clone().with_cores(3))?, account);
    let mut calls = 0;
    view.calls(|call| {
        assert!(call.times.own <= call.duration());
        calls += 1;
    })?;
    let kept = |row: &AccountRow| row.complete.count - row.complete.dropped.calls + row.cut;
    let has_whole_calls = !view.counts_polls() && log.functions().iter().any(|it| it.is_async);
    assert!(has_whole_calls || account.rows.iter().map(kept).sum::<u64>() == calls);
    render::account::table(out, log, &account, palette)?;
    render::account::csv(out, log, &account, None)?;
    render::account::json(out, log, &account, None)?;

    for row in &account.rows {
        assert!(row.cpu().is_none_or(|cpu| log.has_cpu_times() && cpu.value <= row.times.total));
    }
    for side in [CpuSide::On, CpuSide::Off].into_iter().filter(|_| log.has_cpu_times()) {
        render::flamegraph::svg(&mut sink(), log, &StackTree::of_cpu(view, side)?, "title")?;
    }

    let tree = StackTree::of(view)?;
    render::stacks::folded(out, log, &tree.by_crate(log), "", Weight::Calls)?;
    render::crates::table(out, log, &CrateRow::all(view)?, palette)?;
    render::stacks::top(out, log, &tree, 2, palette)?;
    render::stacks::folded(out, log, &tree, "", Weight::SelfTime)?;
    let marking = Marking { label: Some(Statistic::P90), color: Some(Statistic::Min) };
    let style = Style { edges: marking, functions: marking, name_length: 3 };
    let graph = CallGraph::of(view, &marking.statistics(), &marking.statistics())?;
    render::dot::graph(out, log, &graph, &style)?;
    render::dot::graph_diff(out, [(log, &graph); 2], &style)?;
    render::diff::table(out, &Diff::between([view; 2], Statistic::Median)?, palette)?;

    for rank in [Rank::Duration, Rank::SelfTime] {
        let slowest = view.slowest(3, rank)?;
        render::slowest::text(out, log, &slowest, palette)?;
        render::slowest::json(out, log, &slowest)?;
    }
    render::replay::text(out, view, true, palette)?;
    render::events::text(out, view, palette)?;
    render::events::json(out, view)?;
    render::info::text(out, log, &Coverage::of(view)?, palette)?;
    export::trace_event(out, view, true)?;
    export::yaml(out, view, false)?;
    export::basic(&mut sink(), view, true)?;
    export::perfetto(&mut sink(), view)?;
    render::report::html(out, view)?;
    render::flamegraph::svg(&mut sink(), log, &tree, "title")?;

    let text = String::from_utf8(text).expect("reports are UTF-8");
    assert!(!text.contains(|character: char| character.is_control() && character != '\n'));
    Ok(())
}
