"use strict";
// Text from the log reaches the page only through `append` and `title`, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const ROW_HEIGHT = 21;
const byId = id => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const percent = share => `${(share * 100).toFixed(3)}%`;
const count = number => number.toLocaleString("en-US");

function time(nanos) {
  if (!data.frequency) return count(Math.round(nanos));
  const units = ["ns", "µs", "ms", "s"];
  let unit = 0;
  for (; nanos >= 999.5 && unit < 3; unit++) nanos /= 1000;
  const decimals = unit === 0 || nanos >= 99.95 ? 0 : nanos >= 9.995 ? 1 : 2;
  return `${nanos.toFixed(decimals)} ${units[unit]}`;
}

function placed(made, left, width) {
  made.style.left = percent(left);
  if (width !== undefined) made.style.width = percent(width);
  return made;
}

// A box of a flame graph or a timeline. One function has one colour in all of them.
function box(label, row, left, width, title) {
  // A narrow box has room only for the end of a path, which says the most.
  const text = width * 160 > label.length ? label : width > 0.02 ? label.replace(/^[^(]*::/, "") : "";
  const made = placed(element("div", "box", text), left, width);
  const hash = [...label.split("(")[0]].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
  made.style.setProperty("--hue", (hash * 137.5) % 360);
  made.style.top = `${row * ROW_HEIGHT}px`;
  made.title = title;
  return made;
}

// Functions

// The first duration in a histogram's bucket. There are four buckets to a power of two of ticks.
function bucketStart(bucket) {
  const shift = Math.max((bucket >> 2) - 1, 0);
  return (bucket - 4 * shift) * 2 ** shift * 1e9 / (data.frequency || 1e9);
}

const FIGURES = ["calls", "cancelled", "cut", "total", "self", "median", "p90", "p99", "max"];
const SIGNS = { below: "< ", at_most: "≤ ", at_least: "≥ ", partial: "~ " };

const functions = data.functions.map(([name, kind, source, figures, steps]) => {
  const bars = [];
  for (let place = 0, bucket = 0; place < steps.length; place += 2) {
    bucket += steps[place];
    bars.push({ from: bucketStart(bucket), to: bucketStart(bucket + 1), calls: steps[place + 1] });
  }
  const row = { name: data.names[name], kind, source, bars, signs: {} };
  // Under a threshold a figure can be a bound, such as { below: 1000 }.
  FIGURES.forEach((key, index) => {
    const [bound, value] = Object.entries(figures[index])[0] ?? ["exact", figures[index]];
    row[key] = value;
    row.signs[key] = SIGNS[bound] ?? "";
  });
  return row;
});

// The powers of ten that hold the bars of these rows.
function decades(rows) {
  const drawn = rows.filter(row => row.bars.length);
  const least = Math.min(...drawn.map(row => Math.max(row.bars[0].from, 1)));
  const most = Math.max(...drawn.map(row => row.bars.at(-1).to), least * 1.01);
  return [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
}
const allDecades = decades(functions);

// Both axes are logarithmic, so that one slow call in a million still shows.
function histogram(row, isLarge) {
  const [first, last] = isLarge ? decades([row]) : allDecades;
  const at = nanos => (Math.log10(Math.max(nanos, 1)) - first) / (last - first);
  const tallest = Math.log(Math.max(...row.bars.map(bar => bar.calls)) + 1);
  const made = element("div", isLarge ? "histogram large" : "histogram");
  for (const { from, to, calls } of row.bars) {
    const bar = placed(element("i", ""), at(from), at(to) - at(from));
    bar.style.height = percent(Math.max(Math.log(calls + 1) / tallest, 0.08));
    bar.title = `${time(from)} to ${time(to)}: ${count(calls)}`;
    made.append(bar);
  }
  if (!isLarge) return made;
  for (let decade = first; decade <= last; decade++) {
    made.append(placed(element("span", "tick", time(10 ** decade)), at(10 ** decade)));
  }
  const marks = (at(row.p99) - at(row.median) > 0.05 ? ["median", "p99"] : ["median"]).filter(key => !row.signs[key]);
  made.append(...marks.map(key => placed(element("span", "percentile", key), at(row[key]))));
  return made;
}

const isRare = key => key === "cancelled" || key === "cut";
const columns = ["name", ...FIGURES.filter(key => !isRare(key) || functions.some(row => row[key]))];
const table = { key: "total", descends: true, length: 15, search: "" };
const matches = name => name.toLowerCase().includes(table.search);
const greatest = { total: 1, self: 1 };
for (const row of functions) for (const key in greatest) greatest[key] = Math.max(greatest[key], row[key]);

function cell(row, key) {
  if (key === "name") return element("td", "name", row.name, row.kind && element("span", "kind", row.kind));
  if (isRare(key)) return element("td", "", row[key] ? count(row[key]) : "");
  if (key === "calls") return element("td", "", row.signs[key] + count(row[key]));
  const text = row.signs[key] + time(row[key]);
  if (!(key in greatest)) return element("td", "", row.calls ? text : "");
  const made = element("td", "share", text);
  made.style.setProperty("--share", percent(row[key] / greatest[key]));
  return made;
}

function detail(row) {
  const meaning = row.kind && "Whole calls, from the first poll to the result or the cancellation";
  const lacks = row.signs.total && "Calls below the threshold are not drawn";
  const caption = [row.source, meaning, lacks, "Both axes are logarithmic"].filter(Boolean).join(" · ");
  const content = element("td", "", element("p", "", caption), row.bars.length ? histogram(row, true) : "No call has an exact time.");
  content.colSpan = columns.length + 1;
  return element("tr", "detail", content);
}

function functionRow(row) {
  const made = element("tr", "function", ...columns.map(key => cell(row, key)), element("td", "", histogram(row, false)));
  made.tabIndex = 0;
  made.onclick = () => {
    const opens = made.ariaExpanded !== "true";
    made.ariaExpanded = opens;
    if (opens) made.after(detail(row)); else made.nextSibling.remove();
  };
  made.onkeydown = event => { if (event.key === "Enter") made.click(); };
  return made;
}

function heading(key) {
  const button = element("button", "", key === "name" ? "function" : key);
  const made = element("th", key === "name" ? "name" : "", button);
  if (key === table.key) made.ariaSort = table.descends ? "descending" : "ascending";
  button.onclick = () => {
    table.descends = key === table.key ? !table.descends : key !== "name";
    table.key = key;
    drawFunctions();
    document.querySelector("th[aria-sort] button").focus();
  };
  return made;
}

function drawFunctions() {
  const { key, descends, length } = table;
  const order = (a, b) => (key === "name" ? a.name.localeCompare(b.name) : a[key] - b[key]) * (descends ? -1 : 1);
  const rows = functions.filter(row => matches(row.name)).sort(order);
  const range = isFinite(allDecades[0]) ? allDecades.map(decade => time(10 ** decade)).join(" to ") : "";
  byId("functions").tHead.replaceChildren(element("tr", "", ...columns.map(heading), element("th", "", range)));
  byId("functions").tBodies[0].replaceChildren(...rows.slice(0, length).map(functionRow));
  byId("more").hidden = rows.length <= length;
  byId("more").textContent = `Show more of ${count(rows.length)}`;
}

// Flame graph

const root = { name: "all", depth: 0, start: 0, width: 0, calls: 0, next: 0 };
const flames = [root];
for (const [depth, name, width, calls] of data.flames) {
  let caller = flames.at(-1);
  while (caller.depth > depth) caller = caller.caller;
  const start = caller.next;
  flames.push({ name: data.names[name] ?? "[unknown]", depth: depth + 1, caller, start, width, calls, next: start });
  caller.next += width;
}
root.width = root.next;
let zoomed = root;

function drawFlames() {
  const shown = [];
  for (let flame = zoomed; flame; flame = flame.caller) shown.push(flame);
  for (const flame of flames.slice(flames.indexOf(zoomed) + 1)) {
    if (flame.depth <= zoomed.depth) break;
    if (flame.width > zoomed.width / 2000) shown.push(flame);
  }
  byId("flames").replaceChildren(...shown.map(flame => {
    const [left, width] = flame.depth > zoomed.depth ? [(flame.start - zoomed.start) / zoomed.width, flame.width / zoomed.width] : [0, 1];
    const share = `${(100 * flame.width / (root.width || 1)).toFixed(1)}%`;
    const figures = [time(flame.width), share, ...(flame.calls ? [`calls: ${count(flame.calls)}`] : [])].join(", ");
    const made = box(flame.name, flame.depth, left, width, `${flame.name}\n${figures}`);
    if (width > 0.1) made.append(` ${time(flame.width)}`);
    made.classList.toggle("plain", flame === root || flame.name === "[unknown]");
    made.classList.toggle("faded", flame.depth < zoomed.depth || !matches(flame.name));
    made.onclick = () => { zoomed = flame; drawFlames(); };
    return made;
  }));
  byId("flames").style.height = `${(Math.max(...shown.map(flame => flame.depth)) + 1) * ROW_HEIGHT}px`;
}

// Slowest calls

// Events are in the first row, and the call in the second. An async call's polls are below it,
// and other threads come last.
function timeline(call) {
  const share = nanos => nanos / (call.duration || 1);
  const first = call.events.length ? 1 : 0;
  const row = depth => first + depth + (call.isAsync ? 1 : 0);
  const whole = box(call.label, first, 0, 1, `${call.label}\n${time(call.duration)}`);
  whole.classList.toggle("plain", call.isAsync);
  const made = element("div", "boxes", whole);
  for (const [depth, start, duration, label] of call.calls) {
    const inner = box(label, row(depth), share(start), share(duration), `${label}\n${time(duration)}, at +${time(start)}`);
    inner.style.left = `min(${inner.style.left}, 100% - 3px)`;
    made.append(inner);
  }
  for (const [offset, text] of call.events) {
    const mark = element("div", "event");
    mark.style.left = `clamp(2px, ${percent(share(offset))} - 4px, 100% - 11px)`;
    mark.title = `+${time(offset)}: ${text}`;
    made.append(mark);
  }
  let rows = Math.max(first, ...call.calls.map(([depth]) => row(depth))) + 1;
  for (const [start, overlap, label] of call.others) {
    const other = box(`meanwhile: ${label}`, 0.25 + rows++, share(start), share(overlap), `${label}\n${time(overlap)} in common`);
    other.classList.add("other");
    made.append(other);
  }
  made.style.height = `${(rows + 0.35) * ROW_HEIGHT}px`;
  const ticks = [0, 0.25, 0.5, 0.75, 1].map(at => placed(element("span", "tick", time(at * call.duration)), at));
  return element("div", "timeline", made, element("div", "axis", ...ticks));
}

function textTable([title, [headings, ...rows]]) {
  const line = (tag, cells) => element("tr", "", ...cells.map((text, place) => element(tag, place === cells.length - 1 ? "name" : "", text)));
  const made = element("table", "", line("th", headings), ...rows.map(row => line("td", row)));
  return rows.length ? element("div", "", element("h3", "", title), made) : "";
}

function slowCall(call, place) {
  const made = element("details", "",
    element("summary", "", element("span", "label", call.label), call.verdict,
      call.cause ? element("div", "cause", call.cause) : ""),
    element("p", "", call.where),
    call.callers ? element("p", "", `called from ${call.callers}`) : "",
    timeline(call),
    element("div", "tables", ...call.tables.map(textTable)));
  made.open = place === 0;
  return made;
}

document.title = `${data.title} · xray`;
byId("title").append(data.title);
byId("facts").append(data.facts.join(" · "));
byId("notes").append(...data.notes.map(note => element("li", "", note)));
byId("search").oninput = event => {
  table.search = event.target.value.toLowerCase();
  drawFunctions();
  drawFlames();
};
byId("more").onclick = () => { table.length *= 4; drawFunctions(); };
drawFunctions();
drawFlames();
byId("slowest").append(...data.slowest.map(slowCall));
