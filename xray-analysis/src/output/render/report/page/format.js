import { countsTicks } from "./data.js";

// Numbers and names as people read them. Times are rounded as the commands round them.

const grouping = new Intl.NumberFormat("en-US");
/** @param {number} number */
export const count = (number) => grouping.format(number);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const UNITS = ["ns", "µs", "ms", "s"];

/** @param {number} nanos */
function inUnits(nanos) {
  let [value, unit] = [nanos, 0];
  for (; value >= 999.5 && unit < UNITS.length - 1; unit++) value /= 1000;
  return { value, unit };
}

/** @param {number} nanos */
export function time(nanos) {
  if (countsTicks) return count(Math.round(nanos));
  const { value, unit } = inUnits(nanos);
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  const rounded = Math.floor(value * 10 ** decimals + 0.5) / 10 ** decimals;
  return `${rounded.toFixed(decimals)} ${UNITS[unit]}`;
}

/**
 * A time with all its digits and no more, for an axis or a place on one.
 * @param {number} nanos
 */
export function exactTime(nanos) {
  if (countsTicks) return count(Math.round(nanos));
  const { value, unit } = inUnits(Math.round(nanos));
  return `${Number(value.toFixed(3 * unit))} ${UNITS[unit]}`;
}

/** @type {(figure: Figure | null, show?: (value: number) => string) => string} */
export const figureText = (figure, show = time) => (figure ? figure.sign + show(figure.value) : "");

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

/**
 * The time of day in UTC, if the log has a wall clock.
 * @type {(run: Run, nanos: number) => string}
 */
export function timeOfDay(run, nanos) {
  const date = new Date((run.unixMillis ?? Number.NaN) + nanos / 1e6);
  return date.toJSON()?.replace(/.*T(.*)Z/, "$1 UTC") ?? "";
}

/**
 * Where each part of a path begins. A `::` inside brackets divides nothing.
 * @param {string} name
 */
export function pathStarts(name) {
  const starts = [0];
  let depth = 0;
  for (const { 0: token, index } of name.matchAll(/->|::|[<>()]/g)) {
    if (token === "::" && depth === 0) starts.push(index + 2);
    else if ("<(".includes(token)) depth++;
    else if (">)".includes(token)) depth--;
  }
  return starts;
}

/**
 * At most `room` characters of a name. The crate goes first, and the function last.
 * @type {(name: string, room: number) => string}
 */
export function shortName(name, room) {
  if (name.length <= room) return name;
  if (room < 3) return "";
  // The type says more than the trait: `<app::Users as app::Store>::get` is `Users::get`.
  const plain = name.replace(/^<&?(?:mut )?([\w:]+).*? as .*>(?=::[^<>]*$)/, "$1");
  const ends = pathStarts(plain).map((start) => plain.slice(start));
  const last = ends.findLast((end) => !end.startsWith("{")) ?? plain;
  const fitting = ends.find((end) => end.length <= room && end.length >= last.length);
  return fitting ?? `${[...last].slice(0, room - 1).join("")}…`;
}

/**
 * One function has one colour everywhere.
 * @param {string} name
 */
export function hueOf(name) {
  let hash = 7;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 9973;
  return (hash * 137.5) % 360;
}

/** @type {Record<string, [string, string]>} */
export const STATES = {
  cpu: ["running", "It was on a CPU"],
  preempted: ["preempted", "It could run, and had no CPU"],
  blocked: ["blocked", "Its thread was asleep in the kernel"],
  waiting: ["waiting", "It was a pending future that nothing had woken"],
  ready: ["ready", "It was spawned or woken, and not yet polled"],
  unknown: ["unknown", "The log does not say"],
};
