import { FIGURES, slowestCall } from "./data.js";
import { button, card, greatest, grouped, hint, html, sumOf } from "./dom.js";
import { count, counted, exactTime, figureText } from "./format.js";
import { histogram, histogramRange, sparkline } from "./histogram.js";
import { callAddress, callLink, callTip, functionLink } from "./links.js";
import { adjust, change, setting } from "./route.js";
import { disclosure, switches, table, withShare } from "./table.js";

// The table of functions, and that of crates.

/** @type {Record<FigureKey, string>} */
export const MEANINGS = {
  calls: "Complete calls",
  total: "The time in its calls, with their callees",
  self: "The time in its calls, without their traced callees",
  cpu: "The part of the total that was on a CPU",
  median: "Half of its calls took no longer",
  p90: "90% of its calls took no longer",
  p99: "99% of its calls took no longer",
  max: "Its slowest complete call",
};
const NO_CRATE = "(no crate)";

/** @type {[(calls: number) => string, (call: Call) => boolean][]} */
const MISHAPS = [
  [(calls) => counted(calls, "error"), (call) => call.outcome.startsWith("failed")],
  [(calls) => counted(calls, "panic"), (call) => call.outcome.startsWith("panicked")],
  [(calls) => `${count(calls)} cancelled`, (call) => call.outcome.endsWith("cancelled")],
  [(calls) => `${count(calls)} cut`, (call) => call.bucket === null],
];

/** @type {(run: Run, row: Row) => Content} */
export function badges(run, row) {
  const tip = "Its figures are of whole calls, from the first poll to the result";
  const mishaps = row.mishaps.map((calls, kind) => {
    const [text, isOfKind] = MISHAPS[kind];
    const [call, attributes] = [row.calls.find(isOfKind), { class: "badge warning" }];
    if (!calls.value) return null;
    if (!call) return html("span", attributes, figureText(calls, text));
    return callLink(run, call, figureText(calls, text), {
      ...attributes,
      "data-tip": callTip(call),
    });
  });
  const partial = { class: "badge warning", "data-tip": row.whyPartial, tabindex: 0 };
  return [
    row.isAsync && html("span", { class: "badge", "data-tip": tip, tabindex: 0 }, "async"),
    row.whyPartial && html("span", partial, "partial"),
    mishaps,
  ];
}

/** @type {(run: Run, row: Row, key: FigureKey) => Content} */
export function figureOf(run, row, key) {
  const text = figureText(row.figures[key], key === "calls" ? count : undefined);
  const call = key === "max" && text && slowestCall(row);
  if (!call || call.bucket === null) return text;
  return callLink(run, call, text, { "data-tip": `Open ${callTip(call)}` });
}

/** @type {(run: Run, rows: Row[]) => Content} */
function functionTable(run, rows) {
  const range = histogramRange(run.rows);
  /** @type {(row: Row, key: FigureKey) => number} */
  const amount = (row, key) => row.figures[key]?.value ?? -1;
  const known = FIGURES.filter((key) => key !== "cpu" || run.rows.some((row) => row.figures.cpu));
  /** @type {Column<Row>[]} */
  const figures = known.map((key) => {
    const hasShare = key === "total" || key === "self";
    const most = hasShare && greatest(rows, (row) => amount(row, key));
    /** @param {Row} row */
    const cell = (row) =>
      most
        ? withShare(figureText(row.figures[key]), amount(row, key) / amount(most, key))
        : figureOf(run, row, key);
    return { key, label: key, tip: MEANINGS[key], cell, order: (row) => amount(row, key) };
  });
  const opener = (/** @type {Row} */ row) => disclosure(row.name, `Histogram of ${row.name}`);
  /** @type {Column<Row>} */
  const names = {
    key: "function",
    label: "function",
    cell: (row) => [opener(row).toggle, functionLink(run, row.name), badges(run, row)],
    order: (row) => row.name,
  };
  /** @type {Column<Row>} */
  const shapes = {
    key: "shape",
    label: `${exactTime(Math.floor(range.start))} to ${exactTime(range.end)}`,
    cell: (row) => sparkline(row, range),
  };
  return table({
    id: "functions",
    columns: [names, ...figures, shapes],
    items: rows,
    sort: "-total",
    target: (row) => slowestCall(row) && callAddress(run, slowestCall(row)),
    detail: (row) => opener(row).isOpen && histogram(run, row),
  });
}

/** @type {(run: Run, name: string, rows: Row[]) => {name: string, size: Figure, calls: Figure, own: Figure}} */
function crateOf(run, name, rows) {
  /** @type {(value: number, isBound: (row: Row) => unknown) => Figure} */
  const sum = (value, isBound) => ({
    value,
    sign: run.lacksFunctions || rows.some(isBound) ? "≥ " : "",
  });
  const [calls, own] = /** @type {const} */ (["calls", "self"]).map((key) =>
    sum(
      sumOf(rows, (row) => row.figures[key]?.value ?? 0),
      (row) => row.figures[key]?.sign,
    ),
  );
  return { name, size: sum(rows.length, (row) => row.whyPartial), calls, own };
}

/**
 * Totals are not summed, since a crate's functions call each other.
 * @type {(run: Run, rows: Row[]) => Content}
 */
function crateTable(run, rows) {
  const groups = [...grouped(rows, (row) => row.crate || NO_CRATE)];
  const crates = groups.map(([name, own]) => crateOf(run, name, own));
  const all = sumOf(crates, (crate) => crate.own.value);
  /** @param {string} name */
  const opener = (name) =>
    button(`crate-${name}`, html("code", {}, name), () => change({ crate: name, by: null }), {
      class: "link",
    });
  /** @type {Column<(typeof crates)[number]>[]} */
  const columns = [
    { key: "crate", label: "crate", cell: (it) => opener(it.name), order: (it) => it.name },
    {
      key: "size",
      label: "functions",
      cell: (it) => figureText(it.size, count),
      order: (it) => it.size.value,
    },
    {
      key: "calls",
      label: "calls",
      cell: (it) => figureText(it.calls, count),
      order: (it) => it.calls.value,
    },
    {
      key: "self",
      label: "self",
      tip: "The sum of its functions' self times",
      cell: (it) => withShare(figureText(it.own), it.own.value / all),
      order: (it) => it.own.value,
    },
  ];
  return table({ id: "crates", columns, items: crates, sort: "-self" });
}

/** @type {(run: Run, matches: Matches) => HTMLElement} */
export function functionsCard(run, matches) {
  const isByCrate = setting("by") === "crate";
  const crate = isByCrate ? null : setting("crate");
  const isInCrate = (/** @type {Row} */ row) => !crate || (row.crate || NO_CRATE) === crate;
  const rows = run.rows.filter((row) => matches.hasName(row.name) && isInCrate(row));
  const choices = [
    ["function", "By function"],
    ["crate", "By crate"],
  ];
  const tools = html(
    "div",
    { class: "tools" },
    crate && button("all-crates", `Only ${crate} ✕`, () => adjust({ crate: null })),
    switches("by", choices, "Grouping"),
  );
  const lack = matches.text ? `No function matches “${matches.text}”.` : "No function was called.";
  const content = rows.length > 0 && (isByCrate ? crateTable(run, rows) : functionTable(run, rows));
  return card("functions", "Functions", tools, content || hint(lack));
}
