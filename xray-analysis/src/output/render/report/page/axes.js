import { html } from "./dom.js";
import { exactTime } from "./format.js";

// Scales, and the labelled lines of a chart's axes.

/** @typedef {{at: (value: number) => number, ticks: number[]}} Scale */

/**
 * Spreads `start` to `end` over `length` pixels, with round ticks at least `spacing` apart.
 * @type {(range: Interval, length: number, spacing: number) => Scale}
 */
export function linearScale({ start, end }, length, spacing) {
  const span = Math.max(end - start, 1);
  const least = Math.max((span * spacing) / Math.max(length, 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(start / step);
  const count = Math.floor(end / step) - first + 1;
  const ticks = Array.from({ length: count }, (_, index) => (first + index) * step);
  return { at: (value) => ((value - start) / span) * length, ticks };
}

/**
 * The same with powers of ten for ticks. Whatever is below `start` is at 0.
 * @type {(range: Interval, length: number, spacing: number) => Scale}
 */
export function logScale({ start, end }, length, spacing) {
  const [first, last] = [Math.log10(start), Math.log10(Math.max(end, start * 1.01))];
  const step = Math.ceil(((last - first) * spacing) / Math.max(length, 1));
  const ticks = [];
  for (let power = Math.max(Math.ceil(first), 0); power <= last; power += step) {
    ticks.push(10 ** power);
  }
  /** @param {number} value */
  const at = (value) => ((Math.log10(Math.max(value, start)) - first) / (last - first)) * length;
  return { at, ticks };
}

/**
 * The powers of ten around a range of positive values.
 * @type {(least: number, most: number) => Interval}
 */
export const decades = (least, most) => ({
  start: 10 ** Math.floor(Math.log10(least)),
  end: 10 ** Math.ceil(Math.log10(Math.max(most, least * 1.01))),
});

/** @type {(scale: Scale, width: number, label?: (value: number) => string) => Content} */
export const verticalLines = (scale, width, label = exactTime) =>
  scale.ticks.map((tick) => {
    const left = scale.at(tick);
    const shift = left < 30 ? 0 : left > width - 45 ? -100 : -50;
    const text = html("span", { style: `translate:${shift}%` }, label(tick));
    return html("div", { class: "grid-x", style: `left:${left}px` }, text);
  });

/** @type {(scale: Scale, label: (value: number) => string) => Content} */
export const horizontalLines = (scale, label) =>
  scale.ticks.map((tick) =>
    html(
      "div",
      { class: "grid-y", style: `bottom:${scale.at(tick)}px` },
      html("span", {}, label(tick)),
    ),
  );
