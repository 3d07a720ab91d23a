import { byId } from "./dom.js";

// Unpacks the JSON that `pack.rs` and `pack_calls.rs` write.

/** @typedef {any} Packed */
/** @type {{runs: Packed[], comparison?: Packed}} */
const packedPage = JSON.parse(byId("data").textContent ?? "");

/** @type {FigureKey[]} */
export const FIGURES = ["calls", "total", "self", "cpu", "median", "p90", "p99", "max"];
/** @type {Record<string, string>} */
const SIGNS = { below: "< ", at_most: "≤ ", at_least: "≥ ", partial: "~ " };

/** @type {(packed: Packed) => Figure} */
function unpackFigure(packed) {
  if (typeof packed === "number") return { value: packed, sign: "" };
  const [[bound, value]] = Object.entries(packed);
  return { value, sign: SIGNS[bound] };
}

/** @type {(list: Packed[], unpack: (fields: Packed[], index: number) => any) => any[]} */
const each = (list, unpack) => list.map(unpack);

/** @type {(fields: Packed[], run: Packed) => Row} */
function unpackRow([name, crate, file, line, isAsync, why, figures, mishaps, steps], run) {
  const { names, bucketStarts } = run;
  const bars = [];
  for (let at = 0, bucket = 0; at < steps.length; at += 2) {
    bucket += steps[at];
    const [from, to] = [bucketStarts[bucket], bucketStarts[bucket + 1]];
    bars.push({ bucket, from, to, calls: steps[at + 1] });
  }
  const row = {
    name: names[name],
    crate: names[crate],
    source: names[file] && `${names[file]}:${line}`,
    isAsync: Boolean(isAsync),
    whyPartial: names[why] ?? null,
    figures: /** @type {Row["figures"]} */ ({}),
    mishaps: mishaps.map(unpackFigure),
    bars,
    calls: [],
  };
  FIGURES.forEach((key, at) => {
    const isKnown =
      figures[at] !== null &&
      (at < FIGURES.indexOf("median") || unpackFigure(figures[0]).value > 0);
    row.figures[key] = isKnown ? unpackFigure(figures[at]) : null;
  });
  return row;
}

/** @type {(fields: Packed[], names: string[]) => Lane} */
const unpackLane = ([title, spans, stretches, events, moreEvents, isPartial], names) => ({
  title,
  spans: each(spans, ([depth, start, length, duration, name, args]) => {
    return { depth, start, end: start + length, duration, name: names[name], args: names[args] };
  }),
  stretches: each(stretches, ([kind, start, length, states, detail]) => {
    return { kind, start, end: start + length, states, detail: names[detail] };
  }),
  events: each(events, ([time, text]) => ({ time, text })),
  moreEvents,
  isPartial,
});

/** @type {(packed: Packed, names: string[]) => Explanation} */
const unpackExplanation = (packed, names) => ({
  ...packed,
  rootCause: names[packed.rootCause],
  callers: each(packed.callers, ([name, args]) => ({ name: names[name], args })),
  causes: each(packed.causes, ([kind, time, name, detail, by]) => {
    return { kind, time, name: names[name] ?? null, detail, by: names[by] ?? null };
  }),
  places: each(packed.places, ([name, isWaiting, isPartial, time, calls, typical]) => {
    return { name: names[name] ?? null, isWaiting, isPartial, time, calls, typical };
  }),
  lanes: each(packed.lanes, (lane) => unpackLane(lane, names)),
  wakes: each(packed.wakes, ([start, end, from, to, text]) => {
    return { start, end, from, to, text: names[text] };
  }),
});

/** @type {(fields: Packed[], id: number, names: string[]) => Call} */
function unpackCall(fields, id, names) {
  const [name, args, outcome, thread, start, duration, queued, bucket, excess, more] = fields;
  const explanation = more ? unpackExplanation(more, names) : null;
  const texts = { name: names[name], args, outcome, thread: names[thread] };
  return { id, ...texts, start, duration, queued, bucket, excess, explanation };
}

/** @type {(start: number, step: number, figures: number[]) => Slot[]} */
const unpackSlots = (start, step, figures) =>
  Array.from({ length: figures.length / 3 }, (_, at) => {
    const [calls, mean, max] = figures.slice(3 * at, 3 * at + 3);
    return { start: start + at * step, end: start + (at + 1) * step, calls, mean, max };
  });

/** @type {(packed: Packed, index: number) => Run} */
function unpackRun(packed, index) {
  const { title, facts, notes, unixMillis, lacksFunctions, names } = packed;
  /** @type {Row[]} */
  const rows = each(packed.functions, (row) => unpackRow(row, packed));
  const byName = new Map(rows.map((row) => [row.name, row]));
  /** @type {Call[]} */
  const calls = each(packed.calls, (call, id) => unpackCall(call, id, names));
  for (const call of calls.toSorted((a, b) => b.duration - b.queued - (a.duration - a.queued))) {
    byName.get(call.name)?.calls.push(call);
  }
  const edges = each(packed.edges, ([caller, callee, calls, time]) => {
    return { caller: names[caller], callee: names[callee], calls, time };
  });
  const flameGraphs = each(packed.flameGraphs, ([time, width, flat]) => {
    const frames = () =>
      each(flat, ([depth, name, width, own, calls]) => {
        return { depth, name: names[name] ?? null, width, own, calls };
      });
    return { time, width, frames };
  });
  const charts = new Map(
    each(packed.charts, ([name, start, step, figures]) => {
      return [names[name], unpackSlots(start, step, figures)];
    }),
  );
  const parts = { rows, byName, edges, flameGraphs, charts, calls };
  return { index, title, facts, notes, unixMillis, lacksFunctions, ...parts };
}

/** @type {(packed: Packed) => Comparison} */
const unpackComparison = (packed) => ({
  ...packed,
  rows: each(packed.rows, ([indexes, text, values, calls, cancelled]) => {
    const names = indexes.map((/** @type {number} */ index) => packed.names[index] ?? null);
    const figures = { values: values.map(unpackFigure), calls: calls.map(unpackFigure) };
    return { name: names[1] ?? names[0], names, text, ...figures, cancelled };
  }),
});

export const runs = packedPage.runs.map(unpackRun);
export const comparison = packedPage.comparison && unpackComparison(packedPage.comparison);
export const countsTicks = packedPage.runs.some((run) => run.countsTicks);

/**
 * The call behind a function's `max`; or its longest cut call, if none is complete.
 * @param {Row} row
 */
export const slowestCall = (row) => row.calls.find((call) => call.bucket !== null) ?? row.calls[0];
