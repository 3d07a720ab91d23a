import { decades, horizontalLines, linearScale, logScale, verticalLines } from "./axes.js";
import { card, greatest, hint, html, svg } from "./dom.js";
import { counted, exactTime, time, timeOfDay } from "./format.js";
import { callAddress, callTip, durationText } from "./links.js";
import { chart, mark } from "./marks.js";
import { adjust, setting, visit } from "./route.js";

// One function's latency over time. Each dot is a call that can be opened.

const LATENCY_HEIGHT = 170;
const DOT = 12;

/**
 * A line through the slots, which breaks where a slot has no calls.
 * @type {(slots: Slot[], x: (time: number) => number, y: (slot: Slot) => number) => string}
 */
const stepLine = (slots, x, y) =>
  slots
    .map((slot, at) => {
      const goesOn = slots[at - 1]?.end === slot.start;
      return `${goesOn ? "L" : "M"}${x(slot.start)} ${y(slot)}H${x(slot.end)}`;
    })
    .join("");

/** @type {(run: Run, call: Call, slots: Slot[]) => string} */
function dotTip(run, call, slots) {
  const slot = slots.find((slot) => slot.start <= call.start && call.start < slot.end);
  const around =
    slot && `${counted(slot.calls, "call")} around it, with a mean of ${time(slot.mean)}`;
  return [callTip(call), timeOfDay(run, call.start), around].filter(Boolean).join("\n");
}

/** @type {(run: Run, name: string, matches: Matches) => Content} */
export function latencyChart(run, name, matches) {
  const all = run.charts.get(name) ?? [...run.charts.values()][0] ?? [];
  const slots = run.charts.has(name) ? all.filter((slot) => slot.calls) : [];
  const calls = run.calls.filter((call) => call.name === name && matches.hasCall(call));
  if (!slots.length && !calls.length) return hint("The page has no call of this function.");
  const durations = [
    ...slots.flatMap((it) => [it.mean, it.max]),
    ...calls.map((it) => it.duration),
  ];
  const range = decades(Math.max(Math.min(...durations), 1), Math.max(...durations));
  const heights = logScale(range, LATENCY_HEIGHT, 20);
  /** @param {number} duration */
  const y = (duration) => LATENCY_HEIGHT - heights.at(duration);
  const last = greatest(calls, (call) => call.start)?.start ?? 0;
  const during = { start: all[0]?.start ?? 0, end: Math.max(all.at(-1)?.end ?? 0, last) };

  return chart("latency", `Latency of ${name} over time`, (width) => {
    const scale = linearScale(during, width, 80);
    const band = slots.map(({ start, end, mean, max }) => {
      const [left, right] = [scale.at(start), scale.at(end)];
      return `M${left} ${y(mean)}V${y(max)}H${right}V${y(mean)}z`;
    });
    const picture = svg(
      "svg",
      { width, height: LATENCY_HEIGHT, "aria-hidden": "true" },
      svg("path", { class: "band", d: band.join("") }),
      svg("path", { class: "mean", d: stepLine(slots, scale.at, (slot) => y(slot.mean)) }),
    );
    // Below the mean, a dot would be one of many calls that the chart does not draw.
    const shown = calls.filter((call) => {
      const slot = slots.find((slot) => call.start < slot.end);
      return matches.text || call.excess !== null || call.duration >= (slot?.max ?? 0);
    });
    const dots = shown
      .toSorted((a, b) => a.start - b.start)
      .map((call) =>
        mark({
          key: `dot-${run.index}-${call.id}`,
          kind: call.excess === null ? "dot" : "dot incident",
          place: [
            Math.max(scale.at(call.start), 0) - DOT / 2,
            y(call.duration) - DOT / 2,
            DOT,
            DOT,
          ],
          tip: dotTip(run, call, slots),
          action: () => visit(callAddress(run, call)),
        }),
      );
    const worst = greatest(shown, (call) => call.duration);
    return [
      horizontalLines(heights, exactTime),
      verticalLines(scale, width),
      picture,
      dots,
      worst && peakLabel(durationText(worst), scale.at(worst.start), y(worst.duration), width),
    ];
  });
}

/** @type {(text: string, left: number, top: number, width: number) => HTMLElement} */
function peakLabel(text, left, top, width) {
  const style = `left:${Math.min(Math.max(left, 28), width - 28)}px;top:${top}px`;
  return html("span", { class: "peak", style }, text);
}

/** @param {boolean} hasSlots */
export const latencyLegend = (hasSlots) =>
  hint(
    html("span", { class: "key incident" }, "an incident"),
    html("span", { class: "key dot" }, hasSlots ? "the slowest call of its moment" : "a kept call"),
    hasSlots && html("span", { class: "key mean" }, "the mean"),
    "Choose a dot to open its call.",
  );

/** @type {(run: Run, matches: Matches) => Content} */
export function latencyCard(run, matches) {
  const names = [...run.charts.keys()].filter(matches.hasName);
  const name = names.find((name) => name === setting("chart")) ?? names[0];
  if (name === undefined) return null;
  const choice = html(
    "select",
    {
      "aria-label": "Function to chart",
      "data-key": "chart",
      onchange: (event) => adjust({ chart: names[event.target.selectedIndex] }),
    },
    names.map((other) => html("option", { selected: other === name }, other)),
  );
  const content = [latencyChart(run, name, matches), latencyLegend(true)];
  return card("latency", "Latency over time", choice, content);
}
