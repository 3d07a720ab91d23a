import { runs } from "./data.js";
import { card, hint, html } from "./dom.js";
import { findingsCard } from "./findings.js";
import { flameCard, flameGraph } from "./flame.js";
import { count, counted, figureText } from "./format.js";
import { histogram, histogramRange } from "./histogram.js";
import { functionLink, runAddress } from "./links.js";
import { setting } from "./route.js";
import { search, wordFinder } from "./search.js";
import { disclosure, table } from "./table.js";

// Two runs side by side.

export const SIDES = ["Before", "After"];

/** @param {(run: Run) => Content} content */
const sideBySide = (content) =>
  html(
    "div",
    { class: "pair" },
    runs.map((run) => html("div", {}, html("h3", {}, SIDES[run.index]), content(run))),
  );

/** @param {Change} change */
const riseOf = ({ values }) => values[1].value - values[0].value;

/** @param {Change} change */
function bothHistograms({ names }) {
  const rows = runs.map((run) => run.byName.get(names[run.index] ?? ""));
  const range = histogramRange(rows.filter((row) => row !== undefined));
  return sideBySide((run) => {
    const row = rows[run.index];
    if (row) return [functionLink(run, row.name), histogram(run, row, range)];
    return hint(names[run.index] ? "The page has no room for it." : "No complete call.");
  });
}

/** @type {(comparison: Comparison) => Column<Change>[]} */
function changeColumns({ statistic, rows }) {
  /** @type {(label: string, figure: (row: Change, side: number) => Figure | null, show?: (value: number) => string) => Column<Change>[]} */
  const pair = (label, figure, show) =>
    ["before", "after"].map((side, at) => ({
      key: `${label}-${side}`,
      label: `${label} ${side}`,
      cell: (row) => figureText(figure(row, at), show),
      order: (row) => figure(row, at)?.value ?? -1,
    }));
  /** @param {Change} row */
  const changeCell = (row) =>
    html(
      "span",
      { class: row.text !== "unknown" && ["fell", "", "rose"][Math.sign(riseOf(row)) + 1] },
      row.text,
    );
  /** @param {Change} row */
  const nameCell = ({ name, names }) => [
    disclosure(name, `Histograms of ${name}`).toggle,
    functionLink(runs[names[1] ? 1 : 0], name),
  ];
  const times = pair(statistic, (row, at) => (row.names[at] ? row.values[at] : null));
  const cancelled = pair("cancelled", (row, at) => ({ value: row.cancelled[at], sign: "" }), count);
  const tip = "It sorts by the rise in time or calls, and not in percent";
  return [
    { key: "function", label: "function", cell: nameCell, order: (row) => row.name },
    { key: "change", label: "change", tip, cell: changeCell, order: riseOf },
    ...(statistic === "count" ? [] : times),
    ...pair("calls", (row, at) => row.calls[at], count),
    ...(rows.some((row) => row.cancelled.some(Boolean)) ? cancelled : []),
  ];
}

/** @param {Comparison} comparison */
function changesCard(comparison) {
  const { statistic, rows, leftOut } = comparison;
  const finds = wordFinder();
  const items = rows.filter((row) => finds(row.name));
  const content = table({
    id: "changes",
    columns: changeColumns(comparison),
    items,
    sort: "-change",
    detail: (row) => disclosure(row.name, "").isOpen && bothHistograms(row),
  });
  const lack = `The page leaves out the ${counted(leftOut, "function")} that changed least.`;
  return card(
    "changes",
    `Change in each function's ${statistic}`,
    leftOut > 0 && hint(lack),
    items.length ? content : hint(`No function matches “${(setting("q") ?? "").trim()}”.`),
  );
}

/** @param {Run} run */
export const factsAndNotes = ({ facts, notes }) => [
  hint(facts.join(" · ")),
  notes.map((note) => html("p", { class: "note" }, note)),
];

/** @type {(comparison: Comparison) => Content} */
export function comparisonView(comparison) {
  /** @param {Run} run */
  const heading = (run) => {
    const link = html("a", { href: runAddress(run) }, comparison.files[run.index]);
    return html(
      "div",
      { class: "lead" },
      html("h1", {}, `${SIDES[run.index]}: `, link),
      factsAndNotes(run),
    );
  };
  const findings = runs.map((run) =>
    findingsCard(run, search(run), `Findings ${SIDES[run.index].toLowerCase()}`),
  );
  const flames = sideBySide((run) => flameGraph(run, search(run)));
  return [
    html("div", { class: "pair" }, runs.map(heading)),
    changesCard(comparison),
    html("div", { class: "pair" }, findings),
    flameCard(runs, flames),
  ];
}
