import { callsCard } from "./calls.js";
import { FIGURES } from "./data.js";
import { card, hint, html, sumOf } from "./dom.js";
import { count, time } from "./format.js";
import { badges, figureOf, MEANINGS } from "./functions.js";
import { histogram } from "./histogram.js";
import { latencyChart, latencyLegend } from "./latency.js";
import { functionLink, nameText } from "./links.js";
import { search } from "./search.js";
import { table, withShare } from "./table.js";

// The view of one function.

/** @type {(run: Run, row: Row, side: "caller" | "callee") => HTMLElement} */
function neighboursCard(run, row, side) {
  const edges = run.edges.filter(
    (edge) => edge[side === "caller" ? "callee" : "caller"] === row.name,
  );
  const all = sumOf(edges, (edge) => edge.time);
  /** @type {Column<Edge>[]} */
  const columns = [
    { key: side, label: side, cell: (it) => functionLink(run, it[side]), order: (it) => it[side] },
    { key: "calls", label: "calls", cell: (it) => count(it.calls), order: (it) => it.calls },
    {
      key: "time",
      label: "time",
      tip: "The time in these calls. Each level of a recursion counts",
      cell: (it) => withShare(time(it.time), it.time / all),
      order: (it) => it.time,
    },
  ];
  const content = edges.length
    ? table({ id: `${side}s`, columns, items: edges, sort: "-time", length: 8 })
    : hint(`The page has no traced ${side} of it.`);
  return card(`${side}s`, side === "caller" ? "Callers" : "Callees", null, content);
}

/** @type {(run: Run, row: Row) => Content} */
export function functionView(run, row) {
  const figures = FIGURES.filter((key) => row.figures[key]).map((key) =>
    html(
      "div",
      { class: key },
      html("dt", { "data-tip": MEANINGS[key], tabindex: 0 }, key),
      html("dd", {}, figureOf(run, row, key)),
    ),
  );
  const lack = row.figures.total?.sign && " Calls that the recording dropped are not drawn.";
  return [
    html(
      "div",
      { class: "lead" },
      html("h1", {}, nameText(row.name), badges(run, row)),
      hint(
        [row.crate && `crate ${row.crate}`, row.source, row.whyPartial].filter(Boolean).join(" · "),
      ),
      html("dl", { class: "figures" }, figures),
    ),
    card(
      "durations",
      "Durations",
      hint("Both axes are logarithmic. A solid bar opens its slowest call.", lack),
      histogram(run, row),
    ),
    card(
      "latency",
      "Latency over time",
      null,
      latencyChart(run, row.name, search(run)),
      latencyLegend(run.charts.has(row.name)),
    ),
    html(
      "div",
      { class: "pair" },
      neighboursCard(run, row, "caller"),
      neighboursCard(run, row, "callee"),
    ),
    callsCard(run, row.calls),
  ];
}
