import { card, hint, html } from "./dom.js";
import { count, counted, time } from "./format.js";
import { mark, ROW_HEIGHT } from "./marks.js";
import { adjust, setting } from "./route.js";

// A call's events: their marks in the timeline, and their list.

/** Events that are closer than this many pixels share a mark. */
const EVENT_WIDTH = 24;
const TOLD_EVENTS = 8;

/** @param {LaneEvent} event */
const eventLine = (event) => `+${time(event.time)}  ${event.text}`;

/** @type {(lane: number, first: number, last: number) => void} */
function chooseEvents(lane, first, last) {
  adjust({ events: `${lane}_${first}_${last}` });
  document.querySelector(".event.chosen")?.scrollIntoView({ block: "nearest" });
}

/** @type {(lane: Lane, index: number, x: (time: number) => number, width: number, top: number) => HTMLElement[]} */
export function eventMarks(lane, index, x, width, top) {
  /** @type {{left: number, first: number, events: LaneEvent[]}[]} */
  const clusters = [];
  lane.events.forEach((event, first) => {
    if (x(event.time) < 0 || x(event.time) > width) return;
    const left = Math.min(Math.max(x(event.time) - EVENT_WIDTH / 2, 0), width - EVENT_WIDTH);
    const last = clusters.at(-1);
    if (last && left < last.left + EVENT_WIDTH) last.events.push(event);
    else clusters.push({ left, first, events: [event] });
  });
  return clusters.map(({ left, first, events }) => {
    const lines = events.slice(0, TOLD_EVENTS).map(eventLine);
    if (events.length > TOLD_EVENTS) lines.push(`Choose to see all ${count(events.length)}`);
    const label = events.length > 99 ? "99+" : events.length > 1 ? count(events.length) : "";
    const cluster = {
      key: `events-${index}-${first}`,
      kind: "cluster",
      place: [left, top, EVENT_WIDTH, ROW_HEIGHT - 1],
      tip: lines.join("\n"),
      action: () => chooseEvents(index, first, first + events.length - 1),
    };
    return mark(cluster, html("span", {}, label));
  });
}

/** @type {(lane: Lane, index: number, command: string) => Content} */
function eventList({ title, events, moreEvents }, index, command) {
  const [lane, first, last] = (setting("events") ?? "").split("_").map(Number);
  const items = events.map((event, at) => [
    moreEvents > 0 &&
      at === events.length / 2 &&
      html(
        "li",
        {},
        hint(`${count(moreEvents)} more do not fit here. See: `, html("code", {}, command)),
      ),
    html(
      "li",
      { class: lane === index && at >= first && at <= last ? "event chosen" : "event" },
      html("span", {}, `+${time(event.time)}`),
      html("code", {}, event.text),
    ),
  ]);
  const list = html("ol", { class: "events", tabindex: 0, "aria-label": title }, items);
  return events.length > 0 && [index > 0 && html("h3", {}, title), list];
}

/** @type {(lanes: Lane[], command: string) => HTMLElement | null} */
export function eventsCard(lanes, command) {
  if (!lanes.some((lane) => lane.events.length)) return null;
  const own = counted(lanes[0].events.length + lanes[0].moreEvents, "event");
  const lists = lanes.map((lane, index) => eventList(lane, index, command));
  return card("events", "Events", hint(`${own} in this call`), lists);
}
