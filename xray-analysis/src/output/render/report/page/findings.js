import { button, card, grouped, hint, html, sumOf } from "./dom.js";
import { count, counted, STATES, time } from "./format.js";
import { callLink, callTip, durationText, nameText } from "./links.js";
import { adjust, setting } from "./route.js";

// The incidents, with those of one root cause together.

const FIRST_FINDINGS = 4;
/** At first, a finding is shown only if it cost at least this share of the worst. */
const LEAST_SHARE = 1 / 50;
const FIRST_CHIPS = 24;

/** @param {Call[]} calls */
const excessOf = (calls) => sumOf(calls, (call) => call.excess ?? 0);

/**
 * Each finding's incidents, the worst first.
 * @type {(run: Run) => Call[][]}
 */
function findingsOf(run) {
  const incidents = run.calls.filter((call) => call.excess !== null);
  incidents.sort((a, b) => (b.excess ?? 0) - (a.excess ?? 0));
  const groups = grouped(incidents, (call) => `${!call.excess} ${call.explanation?.rootCause}`);
  return [...groups.values()].sort((a, b) => excessOf(b) - excessOf(a));
}

/** @param {string} text */
export const sentence = (text) => `${text.replace(/^[a-z]/, (first) => first.toUpperCase())}.`;

/** @param {string} kind */
export const stateBadge = (kind) =>
  html("span", { class: `badge state ${kind}`, "data-tip": STATES[kind][1] }, STATES[kind][0]);

/** @type {(run: Run, others: Call[], label: string) => Content} */
function likeIncidents(run, others, label) {
  if (!others.length) return null;
  const key = `like-${run.index}-${others[0].id}`;
  const shown = setting(key) ? others : others.slice(0, FIRST_CHIPS);
  const chips = shown.map((call) =>
    callLink(run, call, durationText(call), { class: "chip", "data-tip": callTip(call) }),
  );
  const more = `${count(others.length - shown.length)} more`;
  return html(
    "p",
    { class: "chips" },
    html("span", { class: "hint" }, `${count(others.length)} ${label}:`),
    chips,
    shown.length < others.length &&
      button(key, more, () => adjust({ [key]: 1 }), { class: "chip" }),
  );
}

/** @type {(run: Run, calls: Call[]) => HTMLElement} */
function finding(run, calls) {
  const isHeldUp = (/** @type {Call} */ call) => Boolean(call.explanation?.causes[0]?.by);
  // A call that held the others up tells the cause best.
  const worst = calls.find((call) => !isHeldUp(call)) ?? calls[0];
  const others = calls.filter((call) => call !== worst);
  const isAlike = (/** @type {Call} */ call) => isHeldUp(call) === isHeldUp(worst);
  const { explanation } = worst;
  const cost = worst.excess
    ? [html("b", {}, `+${time(excessOf(calls))}`), `in ${counted(calls.length, "call")}`]
    : [html("b", {}, "unfinished"), counted(calls.length, "call")];
  const tip = worst.excess
    ? "The time by which these calls outlasted their functions' medians"
    : "Still open at the end of the log, in which no call of this function returns";
  return html(
    "li",
    { class: `finding ${explanation?.causes[0]?.kind ?? "unknown"}` },
    html("div", { class: "cost", "data-tip": tip, tabindex: 0 }, cost),
    html(
      "div",
      {},
      html(
        "p",
        {},
        callLink(run, worst, nameText(worst.name, worst.args), { class: "name" }),
        html("span", { class: "verdict" }, explanation?.verdict ?? durationText(worst)),
      ),
      explanation &&
        html("p", { class: "cause" }, callLink(run, worst, sentence(explanation.cause))),
      likeIncidents(run, others.filter(isAlike), "more with this cause"),
      likeIncidents(
        run,
        others.filter((call) => !isAlike(call)),
        "held up by such a call",
      ),
    ),
  );
}

/** @type {(run: Run, matches: Matches, title?: Content) => HTMLElement | null} */
export function findingsCard(run, matches, title = "Findings") {
  const matching = findingsOf(run).map((calls) => calls.filter(matches.hasCall));
  const all = matching.filter((calls) => calls.length);
  if (matches.text && !all.length) return null;
  const key = `findings-${run.index}`;
  const matters = (/** @type {Call[]} */ calls, /** @type {number} */ at) =>
    calls[0].excess
      ? at < FIRST_FINDINGS && excessOf(calls) >= excessOf(all[0]) * LEAST_SHARE
      : calls[0].duration >= excessOf(all[0]) * LEAST_SHARE;
  const shown = setting(key) ? all : all.filter(matters);
  const items = shown.map((calls) => finding(run, calls));
  const more = `Show ${counted(all.length - shown.length, "lesser finding")}`;
  const incidents = counted(all.flat().length, "incident");
  return card(
    key,
    title,
    all.length > 0 && hint(`The worst ${incidents}, by cause`),
    all.length
      ? html("ol", { class: "findings" }, items)
      : hint("No call stands out: none took half as long again as its function's median."),
    shown.length < all.length && button(key, more, () => adjust({ [key]: 1 }), { class: "more" }),
  );
}
