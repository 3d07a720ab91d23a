import { decades, horizontalLines, logScale, verticalLines } from "./axes.js";
import { greatest, hint, html, svg } from "./dom.js";
import { count, counted, figureText, time } from "./format.js";
import { callAddress, callTip } from "./links.js";
import { chart, mark } from "./marks.js";
import { visit } from "./route.js";

// The durations of a function's calls. Both axes are logarithmic, so one slow call in a million shows.

const HISTOGRAM_HEIGHT = 130;
/** Where calls of no measurable time are drawn. */
const ZERO = 0.5;
const LEAST_BAR_WIDTH = 4;
const DIGIT_WIDTH = 6.5;

/**
 * The durations that the histograms of `rows` need.
 * @type {(rows: Row[]) => Interval}
 */
export function histogramRange(rows) {
  const drawn = rows.filter((row) => row.bars.length);
  const least = greatest(drawn, (row) => -row.bars[0].from)?.bars[0].from ?? 1;
  const most = greatest(drawn, (row) => row.bars.at(-1)?.to ?? 0)?.bars.at(-1)?.to ?? 1;
  const { start, end } = decades(Math.max(least, 1), most);
  return { start: least < 1 ? ZERO : start, end };
}

/** @type {(row: Row, range: Interval) => SVGElement} */
export function sparkline(row, range) {
  const [width, height] = [120, 18];
  const { at } = logScale(range, width, width);
  const tallest = Math.log((greatest(row.bars, (bar) => bar.calls)?.calls ?? 0) + 1);
  const outline = row.bars.map(({ from, to, calls }) => {
    const tall = Math.max((Math.log(calls + 1) / tallest) * height, 3);
    return `M${at(from)} ${height}v${-tall}h${Math.max(at(to) - at(from), 1.5)}v${tall}z`;
  });
  const attributes = { class: "sparkline", width, height, "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: outline.join("") }));
}

/** @type {(row: Row, at: (value: number) => number, width: number) => Content} */
function percentileLines(row, at, width) {
  const keys = /** @type {const} */ (["median", "p99", "max"]);
  return keys.map((key, level) => {
    const figure = row.figures[key];
    if (!figure || figure.sign === "< ") return null;
    const left = at(figure.value);
    const attributes = {
      class: `percentile ${left > width - 110 ? "flipped" : ""}`,
      style: `left:${left}px;top:${-16 * (keys.length - level)}px`,
    };
    return html("div", attributes, html("span", {}, `${key} ${figureText(figure)}`));
  });
}

/**
 * A bar's count is written above it if that fits, or if the bar is the tallest of those nearby.
 * @type {(bars: Bar[], bar: Bar, at: (value: number) => number) => boolean}
 */
function hasLabel(bars, bar, at) {
  const width = count(bar.calls).length * DIGIT_WIDTH;
  const near = bars.filter((other) => Math.abs(at(other.from) - at(bar.from)) < width);
  return at(bar.to) - at(bar.from) >= width || greatest(near, (it) => it.calls) === bar;
}

/** @type {(run: Run, row: Row, range?: Interval) => Content} */
export function histogram(run, row, range = histogramRange([row])) {
  if (!row.bars.length) return hint("No call has an exact time.");
  const tallest = greatest(row.bars, (bar) => bar.calls)?.calls ?? 1;
  const counts = logScale({ start: 0.5, end: Math.max(tallest, 10) }, HISTOGRAM_HEIGHT, 22);
  return chart("histogram", `Durations of ${row.name}`, (width) => {
    const scale = logScale(range, width, 56);
    const bars = row.bars.map((bar) => {
      const { bucket, from, to, calls } = bar;
      const call = row.calls.find((call) => call.bucket === bucket);
      const [left, tall] = [scale.at(from), counts.at(calls)];
      const wide = Math.max(scale.at(to) - left, LEAST_BAR_WIDTH);
      const tip = `${time(from)} to ${time(to)}: ${counted(calls, "call")}`;
      return mark(
        {
          key: `bar-${run.index}-${bucket}-${row.name}`,
          kind: "bar",
          place: [left, 0, wide, HISTOGRAM_HEIGHT],
          tip: call ? `${tip}\nOpen the slowest: ${callTip(call)}` : tip,
          action: call && (() => visit(callAddress(run, call))),
        },
        html("i", { style: `height:${tall}px` }),
        hasLabel(row.bars, bar, scale.at) &&
          html("span", { style: `bottom:${tall}px` }, count(calls)),
      );
    });
    const zero = range.start === ZERO && { ...scale, ticks: [0, ...scale.ticks.slice(1)] };
    return [
      html("span", { class: "axis-title" }, "calls"),
      horizontalLines(counts, shortCount),
      verticalLines(zero || scale, width),
      bars,
      percentileLines(row, scale.at, width),
    ];
  });
}

const compactly = new Intl.NumberFormat("en-US", { notation: "compact" });
/** @param {number} calls */
const shortCount = (calls) => (calls < 1e5 ? count(calls) : compactly.format(calls));
