import { card, greatest, grouped, hint, html } from "./dom.js";
import { counted, time } from "./format.js";
import { callAddress, callLink, durationText, nameText } from "./links.js";
import { table } from "./table.js";

// The list of the calls that are in the page.

/**
 * Finds the innermost of `outer` that has a call in its own lane.
 * @type {(outer: Call[]) => (call: Call) => Call | undefined}
 */
export function enclosingFinder(outer) {
  const inner = outer.flatMap((call) =>
    (call.explanation?.lanes[0]?.spans ?? []).map(({ name, start, depth }) => {
      return { call, name, start: call.start + start, depth };
    }),
  );
  const byName = grouped(
    inner.filter((it) => it.depth > 0),
    (it) => it.name,
  );
  return ({ name, start, queued, thread }) => {
    // Each time is rounded to a nanosecond.
    const same = byName.get(name)?.filter((it) => Math.abs(it.start - start - queued) <= 2) ?? [];
    const onThread = same.filter(({ call }) => call.thread === thread);
    return greatest(onThread, (it) => -it.depth)?.call;
  };
}

/**
 * Leaves out the calls that are parts of an incident among them.
 * @param {Call[]} calls
 */
export function withoutParts(calls) {
  const incidentAround = enclosingFinder(calls.filter((call) => call.excess));
  return calls.filter((call) => call.excess !== null || !incidentAround(call));
}

/** @type {(run: Run, call: Call) => Content} */
const callCell = (run, call) => [
  callLink(run, call, nameText(call.name, call.args), { class: "name" }),
  call.outcome && html("span", { class: "badge warning" }, call.outcome),
  call.explanation && html("div", { class: "hint" }, call.explanation.cause),
];

/** @type {(run: Run, calls: Call[], matches?: Matches) => HTMLElement} */
export function callsCard(run, calls, matches) {
  /** @type {Column<Call>[]} */
  const columns = [
    { key: "call", label: "call", cell: (it) => callCell(run, it), order: (it) => it.name },
    { key: "at", label: "at", cell: (it) => time(it.start), order: (it) => it.start },
    { key: "took", label: "took", cell: durationText, order: (it) => it.duration },
  ];
  const target = (/** @type {Call} */ call) => callAddress(run, call);
  const lack = matches?.text
    ? `No call in this page matches “${matches.text}”. To search the whole log, give \`xray report\` a filter such as --arg or --event.`
    : "The page has no calls here.";
  return card(
    "calls",
    "Calls",
    hint(`${counted(calls.length, "call")}: the incidents, and the slowest behind each figure`),
    calls.length
      ? table({ id: "calls", columns, items: calls, sort: "-took", length: 8, target })
      : hint(lack),
  );
}
