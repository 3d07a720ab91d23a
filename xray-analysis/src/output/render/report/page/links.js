import { comparison } from "./data.js";
import { html } from "./dom.js";
import { pathStarts, time } from "./format.js";
import { addressOf } from "./route.js";

// Links to the views of a run, of a function and of a call.

/** @type {(run: Run, patch?: Patch) => string} */
export const runAddress = (run, patch) =>
  addressOf({ run: comparison ? run.index : null, ...patch });

/** @type {(run: Run, call: Call) => string} */
export const callAddress = (run, call) => runAddress(run, { call: call.id });

/**
 * A whole name, whose path is fainter than its end and can wrap.
 * @type {(name: string, args?: string) => HTMLElement}
 */
export function nameText(name, args = "") {
  const starts = pathStarts(name);
  const last = starts.findLast((start) => name[start] !== "{") ?? 0;
  const parts = name.slice(0, last).split(/(?<=::)/);
  const path = html(
    "span",
    { class: "path" },
    parts.map((part) => [part, html("wbr", {})]),
  );
  return html("code", {}, path, name.slice(last), args && html("span", { class: "args" }, args));
}

/** @type {(run: Run, name: string, args?: string) => HTMLElement} */
export function functionLink(run, name, args) {
  const text = nameText(name, args);
  if (!run.byName.has(name)) return text;
  return html("a", { class: "name", href: runAddress(run, { function: name }) }, text);
}

/** @param {Call} call */
export const durationText = (call) => (call.bucket === null ? "≥ " : "") + time(call.duration);

/** @param {Call} call */
export const callTip = (call) =>
  [`${call.name}${call.args}`, `${durationText(call)}, at ${time(call.start)}`, call.outcome]
    .concat(call.explanation?.cause ?? [])
    .filter(Boolean)
    .join("\n");

/** @type {(run: Run, call: Call, content: Content, attributes?: Attributes) => HTMLElement} */
export const callLink = (run, call, content, attributes = {}) =>
  html("a", { href: callAddress(run, call), ...attributes }, content);
