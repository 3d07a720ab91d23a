//! The JSON of a call. Its explanation, if there is room for one, goes after its last field.

use serde_json::{Value, json};

use super::data::{Call, Explanation, Lane, Role};
use super::packer::Packer;

pub(super) fn call(packer: &mut Packer, call: &Call) -> Value {
    // An unfinished call has no median to exceed.
    let excess = match call.role {
        Role::Outlier(excess) => Some(excess.max(1)),
        Role::Unfinished => Some(0),
        Role::Slowest | Role::Other => None,
    };
    let (function, thread) = (packer.name(&call.function), packer.name(&call.thread));
    let Call { arguments, outcome, start, duration, queued, bucket, .. } = call;
    json!([function, arguments, outcome, thread, start, duration, queued, bucket, excess])
}

pub(super) fn explanation(packer: &mut Packer, it: &Explanation, has_timeline: bool) -> Value {
    let callers = Value::from_iter(
        it.callers.iter().map(|(name, arguments)| json!([packer.name(name), arguments])),
    );
    let causes = Value::from_iter(it.causes.iter().map(|cause| {
        let [function, by] = [&cause.function, &cause.by].map(|name| packer.optional_name(name));
        json!([cause.kind.name(), cause.time, function, cause.detail, by])
    }));
    let places = Value::from_iter(it.places.iter().map(|place| {
        let function = packer.optional_name(&place.function);
        json!([
            function,
            place.is_waiting,
            place.is_partial,
            place.time,
            place.calls,
            place.typical
        ])
    }));
    let (lanes, wakes) = if has_timeline { (&*it.lanes, &*it.wakes) } else { Default::default() };
    let wakes = Value::from_iter(wakes.iter().map(|wake| {
        json!([wake.during[0], wake.during[1], wake.from, wake.to, packer.name(&wake.text)])
    }));
    json!({
        "verdict": it.verdict,
        "cause": it.cause,
        "rootCause": packer.name(&it.root_cause.as_str().into()),
        "whereabouts": it.whereabouts,
        "length": it.length,
        "callers": callers,
        "moreCallers": it.more_callers,
        "causes": causes,
        "places": places,
        "meanwhile": it.meanwhile,
        "lanes": Value::from_iter(lanes.iter().map(|it| lane(packer, it))),
        "wakes": wakes,
    })
}

fn lane(packer: &mut Packer, lane: &Lane) -> Value {
    let spans = Value::from_iter(lane.spans.iter().map(|span| {
        let ([start, end], names) = (span.during, [&span.function, &span.arguments]);
        let [function, arguments] = names.map(|name| packer.name(name));
        json!([span.depth, start, end.saturating_sub(start), span.duration, function, arguments])
    }));
    let stretches = Value::from_iter(lane.stretches.iter().map(|stretch| {
        let ([start, end], detail) = (stretch.during, packer.name(&stretch.detail));
        json!([stretch.kind.name(), start, end.saturating_sub(start), stretch.states, detail])
    }));
    json!([lane.title, spans, stretches, lane.events, lane.more_events, lane.is_partial])
}
