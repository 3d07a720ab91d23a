import { enclosingFinder } from "./calls.js";
import { card, hint, html } from "./dom.js";
import { eventsCard } from "./events.js";
import { sentence, stateBadge } from "./findings.js";
import { count, percent, time, timeOfDay } from "./format.js";
import { callLink, durationText, functionLink, nameText } from "./links.js";
import { table, withShare } from "./table.js";
import { timelineCard } from "./timeline.js";

// The view of one call.

const TYPICAL =
  "A typical call is the mean of the middle half, by duration, of a sample of this function's other calls.";

/** @param {Call} call */
function windowFlags({ start, duration }) {
  const seconds = (/** @type {number} */ nanos) => `${(nanos / 1e9).toFixed(9)}s`;
  return `--from ${seconds(Math.max(start - 1, 0))} --to ${seconds(start + duration + 1)}`;
}

/** @type {(run: Run, call: Call, explanation: Explanation) => Content} */
function causesCard(run, call, { causes }) {
  /** @type {Column<Explanation["causes"][number]>[]} */
  const columns = [
    {
      key: "cause",
      label: "cause",
      cell: ({ kind, name, detail, by }) => [
        stateBadge(kind),
        name && ["in ", functionLink(run, name)],
        detail,
        by && [", held up by ", functionLink(run, by)],
      ],
    },
    { key: "time", label: "time", cell: (it) => withShare(time(it.time), it.time / call.duration) },
    { key: "part", label: "share", cell: (it) => percent(it.time / (call.duration || 1)) },
  ];
  const content = causes.length > 0 && table({ id: "causes", columns, items: causes, length: 6 });
  return content && card("causes", "What it was doing", null, content);
}

/** @type {(run: Run, explanation: Explanation) => Content} */
function placesCard(run, { places }) {
  /** @type {(place: Place, text: string) => string} */
  const ifCalled = (place, text) => (place.calls ? text : "");
  /** @type {Column<Place>[]} */
  const columns = [
    {
      key: "place",
      label: "spent in",
      cell: ({ name, isWaiting, isPartial }) => [
        name === null ? "(unknown: no records)" : functionLink(run, name),
        isWaiting && " (waiting)",
        isPartial && " (partial)",
      ],
    },
    { key: "time", label: "time", cell: (it) => time(it.time) },
    { key: "usual", label: "typical time", cell: (it) => it.typical && time(it.typical[0]) },
    { key: "calls", label: "calls", cell: (it) => ifCalled(it, count(it.calls)) },
    {
      key: "usual-calls",
      label: "typical calls",
      cell: (it) => it.typical && ifCalled(it, count(Number(it.typical[1].toFixed(1)))),
    },
  ];
  const hasTypical = places.some((place) => place.typical);
  const shown = columns.filter(({ key }) => hasTypical || !key.startsWith("usual"));
  const content = table({ id: "places", columns: shown, items: places, length: 6 });
  return card("places", "Where its time went", null, content, hasTypical && hint(TYPICAL));
}

/** @param {Explanation} explanation */
function meanwhileCard({ meanwhile: [labels, ...items] }) {
  const columns = labels.map((label, at) => {
    return { key: label, label, cell: (/** @type {string[]} */ row) => row[at] };
  });
  // The last column has the words.
  const inOrder = [...columns.slice(-1), ...columns.slice(0, -1)];
  const content = items.length > 0 && table({ id: "meanwhile", columns: inOrder, items });
  return content && card("meanwhile", "Meanwhile, which may be coincidence", null, content);
}

/**
 * What there is to say of a call that the page has no timeline for.
 * @type {(run: Run, call: Call) => Content}
 */
function withoutTimeline(run, call) {
  const outer = enclosingFinder(run.calls)(call);
  const quoted = `'${call.name.replaceAll("'", "'\\''")}'`;
  const command = `xray slowest LOG -n 1 -F ${quoted} ${windowFlags(call)}`;
  return card(
    "elsewhere",
    "Timeline",
    null,
    outer &&
      html("p", {}, "It is in that of ", callLink(run, outer, nameText(outer.name, outer.args))),
    hint(
      "The page has no room for the timeline of every call. This command explains the slowest call of this function at that time:",
    ),
    html("pre", {}, command),
  );
}

/** @type {(run: Run, call: Call) => HTMLElement} */
function callHeading(run, call) {
  const { explanation } = call;
  const where = [`at ${time(call.start)}`, timeOfDay(run, call.start), call.thread].filter(Boolean);
  const callers = explanation?.callers.map(({ name, args }) => [
    " › ",
    functionLink(run, name, args),
  ]);
  const queue = `${time(call.queued)} of it came before its first poll, which the table of functions leaves out.`;
  return html(
    "div",
    { class: "lead" },
    html(
      "h1",
      {},
      functionLink(run, call.name, call.args),
      call.outcome && html("span", { class: "badge warning" }, call.outcome),
    ),
    html("p", { class: "verdict" }, explanation?.verdict ?? durationText(call)),
    explanation && html("p", { class: "cause" }, sentence(explanation.cause)),
    hint(explanation?.whereabouts ?? where.join(", ")),
    call.queued > call.duration / 1000 && hint(queue),
    !!callers?.length &&
      hint(
        "called from",
        !!explanation?.moreCallers && ` ${count(explanation.moreCallers)} more`,
        callers,
      ),
  );
}

/** @type {(run: Run, call: Call) => Content} */
export function callView(run, call) {
  const { explanation } = call;
  return [
    callHeading(run, call),
    explanation?.lanes.length ? timelineCard(explanation) : withoutTimeline(run, call),
    explanation && [
      html(
        "div",
        { class: "pair" },
        causesCard(run, call, explanation),
        placesCard(run, explanation),
      ),
      eventsCard(explanation.lanes, `xray events LOG ${windowFlags(call)}`),
      meanwhileCard(explanation),
    ],
  ];
}
