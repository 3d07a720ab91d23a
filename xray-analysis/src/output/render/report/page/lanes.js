import { greatest, grouped, html, sumOf, svg } from "./dom.js";
import { eventMarks } from "./events.js";
import { counted, STATES, time } from "./format.js";
import { mark, nameBox, ROW_HEIGHT, roomIn } from "./marks.js";

// Draws the lanes of a timeline: each has its events, its states and its calls. Arrows join them.

/**
 * @typedef {object} Viewport
 * @property {Interval} shown
 * @property {number} width
 * @property {(time: number) => number} x
 * @property {(range: Interval) => void} zoomTo
 */

const LEAST_WIDTH = 3;
const MOST_LEVELS = 40;
/** Of the calls that fill the whole width, only the innermost are drawn. */
const FILLING_LEVELS = 4;
/** Arrows that end closer than this many pixels would hide the lanes. */
const ARROW_SPACING = 10;

/** @type {(item: Interval, shown: Interval) => boolean} */
const isShown = (item, shown) => item.end >= shown.start && item.start <= shown.end;

/** @type {(item: Interval, view: Viewport, top: number) => number[]} */
function placeOf({ start, end }, { x, width }, top) {
  const left = Math.min(Math.max(x(start), 0), width - LEAST_WIDTH);
  return [left, top, Math.max(Math.min(x(end), width) - left, LEAST_WIDTH), ROW_HEIGHT - 1];
}

/**
 * The items of one row, with those together that are too narrow and too close to tell apart.
 * @type {<T extends Interval>(items: T[], view: Viewport) => T[][]}
 */
function crowds(items, { x, shown }) {
  /** @type {(typeof items)[]} */
  const groups = [];
  const isNarrow = (/** @type {Interval} */ it) => x(it.end) - x(it.start) < LEAST_WIDTH;
  for (const item of items.filter((item) => isShown(item, shown))) {
    const [first] = groups.at(-1) ?? [];
    const joins = first && isNarrow(first) && isNarrow(item);
    if (joins && x(item.start) - x(first.start) < LEAST_WIDTH) groups[groups.length - 1].push(item);
    else groups.push([item]);
  }
  return groups;
}

/** @type {(items: Interval[]) => Interval} */
const extentOf = (items) => ({ start: items[0].start, end: items[items.length - 1].end });
/** @param {Interval} item */
const lengthOf = ({ start, end }) => end - start;

/** @type {(lane: Lane, index: number, view: Viewport, top: number) => HTMLElement[]} */
const stateMarks = (lane, index, view, top) =>
  crowds(lane.stretches, view).map((crowd) => {
    const kinds = [...grouped(crowd, (stretch) => stretch.kind).values()];
    const [{ kind, detail }] = greatest(kinds, (same) => sumOf(same, lengthOf)) ?? crowd;
    const extent = extentOf(crowd);
    const [place, state] = [placeOf(extent, view, top), STATES[kind][0]];
    const text = `${state} for ${time(lengthOf(extent))}`;
    const states = sumOf(crowd, (stretch) => stretch.states);
    const what = states > 1 ? `${counted(states, "state")}, mostly ${state}` : text + detail;
    const labels = states > 1 ? [what] : [what, text, state];
    const stretch = {
      key: `state-${index}-${extent.start}`,
      kind: `box state ${kind} ${place[2] > LEAST_WIDTH ? "" : "narrow"}`,
      place,
      tip: `${what}\nat +${time(extent.start)}`,
      action: () => view.zoomTo(extent),
    };
    return mark(
      stretch,
      labels.find((label) => label.length <= roomIn(place[2])),
    );
  });

/** @type {(spans: Span[], index: number, view: Viewport, top: number) => HTMLElement[]} */
const spanMarks = (spans, index, view, top) =>
  crowds(spans, view).map((crowd) => {
    const { name, args, duration, depth, start } = greatest(crowd, lengthOf) ?? crowd[0];
    const others = crowd.length > 1 ? `\nand ${counted(crowd.length - 1, "briefer call")}` : "";
    const box = {
      key: `span-${index}-${depth}-${start}`,
      place: placeOf(extentOf(crowd), view, top),
      tip: `${name}${args}\n${time(duration)}, at +${time(start)}${others}`,
      action: () => view.zoomTo(extentOf(crowd)),
    };
    return nameBox(box, name, args, ` ${time(duration)}`);
  });

/** @type {(lane: Lane, index: number, view: Viewport, top: number) => {content: Content, statesTop: number, bottom: number}} */
function drawLane(lane, index, view, top) {
  const { shown } = view;
  const spans = lane.spans.filter((span) => isShown(span, shown));
  const levels = [...grouped(spans, (span) => String(span.depth)).values()];
  const filling = levels.filter((level) =>
    level.some((span) => span.start <= shown.start && span.end >= shown.end),
  );
  const skipped = Math.max(filling.length - FILLING_LEVELS, 0);
  const drawn = levels.slice(skipped, skipped + MOST_LEVELS);
  const lacks = [
    skipped > 0 && `${counted(skipped, "outer call")} not drawn`,
    levels.length > skipped + MOST_LEVELS && "zoom in for deeper calls",
    lane.isPartial && "the page has only its longest calls and states",
  ].filter(Boolean);
  const title = html(
    "div",
    { class: "lane-title", style: `top:${top}px`, "data-tip": [lane.title, ...lacks].join("\n") },
    html("b", {}, lane.title),
    lacks.map((lack) => ` · ${lack}`),
  );
  const statesTop = top + ROW_HEIGHT * (lane.events.length ? 2 : 1.3);
  const content = [
    title,
    eventMarks(lane, index, view.x, view.width, top + ROW_HEIGHT),
    stateMarks(lane, index, view, statesTop),
    drawn.map((level, row) =>
      spanMarks(level, index, view, statesTop + (row + 1) * ROW_HEIGHT + 2),
    ),
  ];
  return { content, statesTop, bottom: statesTop + (drawn.length + 1.6) * ROW_HEIGHT };
}

/** @type {(wakes: Wake[], tops: number[], view: Viewport) => {lines: SVGElement[], marks: HTMLElement[]}} */
function drawWakes(wakes, tops, { x, shown, width }) {
  const [lines, marks] = /** @type {[SVGElement[], HTMLElement[]]} */ ([[], []]);
  const latest = tops.map(() => Number.NEGATIVE_INFINITY);
  for (const { start, end, from, to, text } of wakes) {
    if (start < shown.start || start > shown.end || x(start) < latest[to] + ARROW_SPACING) continue;
    latest[to] = x(start);
    const left = Math.min(Math.max(x(start), 4), width - 4);
    // A waker with no lane is somewhere above.
    const rises = from !== null && from > to;
    const head = tops[to] + (rises ? ROW_HEIGHT - 1 : 0);
    const tail = from === null ? head - 9 : tops[from] + (rises ? 0 : ROW_HEIGHT - 1);
    const back = rises ? 7 : -7;
    const d = `M${left} ${tail}V${head + back}m-4 0L${left} ${head}l4 ${back}z`;
    lines.push(svg("path", { class: from === null ? "wake" : "wake between", d }));
    const delay = end > start ? `, and polled ${time(end - start)} later` : "";
    const place = [left - 5, rises ? head : head - 10, 10, 10];
    const tip = `${text} at +${time(start)}${delay}`;
    marks.push(mark({ key: `wake-${to}-${start}`, kind: "arrow", place, tip }));
  }
  return { lines, marks };
}

/** @type {(explanation: Explanation, view: Viewport) => {content: Content, height: number}} */
export function drawLanes({ lanes, wakes }, view) {
  let height = 0;
  const drawn = lanes.map((lane, index) => {
    const drawing = drawLane(lane, index, view, height);
    height = drawing.bottom;
    return drawing;
  });
  const tops = drawn.map((lane) => lane.statesTop);
  const { lines, marks } = drawWakes(wakes, tops, view);
  const arrows = svg("svg", { width: view.width, height, "aria-hidden": "true" }, lines);
  return { content: [drawn.map((lane) => lane.content), arrows, marks], height };
}
