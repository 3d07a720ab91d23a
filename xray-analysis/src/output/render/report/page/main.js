import { callView } from "./call-view.js";
import { callsCard, withoutParts } from "./calls.js";
import { comparisonView, factsAndNotes, SIDES } from "./comparison.js";
import { comparison, runs } from "./data.js";
import { byId, drawSized, fill, html } from "./dom.js";
import { findingsCard } from "./findings.js";
import { flameCard, flameGraph } from "./flame.js";
import { shortName } from "./format.js";
import { functionView } from "./function-view.js";
import { functionsCard } from "./functions.js";
import { latencyCard } from "./latency.js";
import { durationText, runAddress } from "./links.js";
import { addressOf, adjust, change, setting, startRouting, visit } from "./route.js";
import { search } from "./search.js";
import { hideTip, startTips } from "./tooltip.js";

// Chooses the view that the address names, and draws it again whenever that changes.

/** @typedef {{label: string, address: string}} Step */

/** @param {Run} run */
function overview(run) {
  const matches = search(run);
  const calls = callsCard(run, withoutParts(run.calls.filter(matches.hasCall)), matches);
  return [
    html("div", { class: "lead" }, html("h1", {}, run.title), factsAndNotes(run)),
    findingsCard(run, matches),
    latencyCard(run, matches),
    functionsCard(run, matches),
    flameCard([run], flameGraph(run, matches)),
    calls,
  ];
}

/** @returns {Run | undefined} */
const chosenRun = () =>
  comparison ? runs.find((it) => `${it.index}` === setting("run")) : runs[0];

/** @returns {{trail: Step[], content: Content}} */
function chosenView() {
  const run = chosenRun();
  const trail = comparison ? [{ label: "Comparison", address: addressOf({}) }] : [];
  if (!run) return { trail, content: comparisonView(comparison) };
  trail.push({ label: comparison ? SIDES[run.index] : run.title, address: runAddress(run) });
  const call = run.calls.find((call) => `${call.id}` === setting("call"));
  const row = run.byName.get(call?.name ?? setting("function") ?? "");
  if (row) {
    trail.push({
      label: shortName(row.name, 40),
      address: runAddress(run, { function: row.name }),
    });
  }
  if (!call) return { trail, content: row ? functionView(run, row) : overview(run) };
  trail.push({
    label: `a call of ${durationText(call)}`,
    address: runAddress(run, { call: call.id }),
  });
  return { trail, content: callView(run, call) };
}

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** How far each view was scrolled when it was left, by its address. */
const scrolled = new Map();
let [drawnView, drawnWidth] = ["", 0];

/**
 * Gives the focus to what has taken the place of `old`, which was in the section `id`.
 * @type {(old: Element, id: string | undefined) => void}
 */
function refocus(old, id) {
  const key = old.getAttribute("data-key");
  const same = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const near = id && (byId(id)?.querySelector(".mark") ?? byId(id)?.querySelector("a, button"));
  const next = /** @type {HTMLElement} */ (same || near || byId("view"));
  next.focus({ preventScroll: true });
}

function drawPage() {
  const focused = document.activeElement ?? document.body;
  const [section, top] = [focused.closest("section")?.id, scrollY];
  const { trail, content } = chosenView();
  const here = trail[trail.length - 1];
  hideTip();
  for (const id of ["trail", "view"]) byId(id).replaceChildren();
  const links = trail.map((step) =>
    html("a", { href: step.address, "aria-current": step === here && "page" }, step.label),
  );
  fill(byId("trail"), {}, [html("b", {}, "xray"), links]);
  fill(byId("view"), {}, content);
  drawSized();
  document.title = [...trail.map((step) => step.label).reverse(), "xray"].join(" · ");
  if (searchBox.value !== (setting("q") ?? "")) searchBox.value = setting("q") ?? "";

  const isSameView = here.address === drawnView;
  scrolled.set(drawnView, top);
  scrollTo(0, scrolled.get(here.address) ?? 0);
  if (!focused.isConnected) refocus(focused, isSameView ? section : undefined);
  [drawnView, drawnWidth] = [here.address, byId("view").clientWidth];
}

searchBox.addEventListener("input", () => {
  const [run, patch] = [chosenRun(), { q: searchBox.value || null }];
  if (run && drawnView !== runAddress(run)) visit(runAddress(run, patch));
  else (setting("q") === null ? change : adjust)(patch);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox) return;
  event.preventDefault();
  searchBox.select();
  searchBox.focus();
});
addEventListener("resize", () => byId("view").clientWidth !== drawnWidth && drawPage());
history.scrollRestoration = "manual";
startTips();
startRouting(drawPage);
