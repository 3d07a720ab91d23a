import { setting } from "./route.js";

// One search for all parts of the page. Each of its words must be found, in any case.

/** @returns {(text: string) => boolean} */
export function wordFinder() {
  const words = (setting("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

/** @param {Call} call */
function searchedText({ name, args, outcome, explanation }) {
  const events = explanation?.lanes[0]?.events.map((event) => event.text) ?? [];
  return [name + args, outcome, explanation?.cause, ...events].join("\n");
}

/**
 * A call is found by its name, arguments, result, cause and events. A function is found by its name;
 * or, if no name matches, by those of its calls that do.
 * @type {(run: Run) => Matches}
 */
export function search(run) {
  const [text, finds] = [(setting("q") ?? "").trim(), wordFinder()];
  if (!text) return { text, hasName: () => true, hasCall: () => true };
  const calls = new Set(run.calls.filter((call) => finds(searchedText(call))));
  const named = run.rows.filter((row) => finds(row.name));
  const names = new Set((named.length ? named : [...calls]).map((it) => it.name));
  return { text, hasName: (name) => names.has(name), hasCall: (call) => calls.has(call) };
}
