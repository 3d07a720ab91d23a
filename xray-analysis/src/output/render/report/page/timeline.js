import { linearScale, verticalLines } from "./axes.js";
import { card, hint, html } from "./dom.js";
import { STATES } from "./format.js";
import { drawLanes } from "./lanes.js";
import { chart } from "./marks.js";
import { Zoom } from "./zoom.js";

// A call's timeline, with its legend and its controls.

const TIMELINE_HELP =
  "Drag, or choose a box, to zoom. A state's length is measured; its place between two records is not.";

/** @param {Explanation} explanation */
function timelineLegend({ lanes, wakes }) {
  const kinds = new Set(lanes.flatMap((lane) => lane.stretches.map(({ kind }) => kind)));
  const states = Object.entries(STATES).filter(([kind]) => kinds.has(kind));
  return hint(
    states.map(([kind, [name, tip]]) =>
      html("span", { class: `key swatch ${kind}`, "data-tip": tip, tabindex: 0 }, name),
    ),
    wakes.length > 0 && html("span", { class: "key wakes" }, "a wake"),
    lanes.some((lane) => lane.events.length) && html("span", { class: "key incident" }, "events"),
  );
}

/** @param {Explanation} explanation */
export function timelineCard(explanation) {
  const zoom = new Zoom(explanation.length);
  const picture = chart("timeline", "Timeline", (width, made) => {
    const scale = linearScale(zoom.shown, width, zoom.span < zoom.length ? 110 : 80);
    const zoomTo = (/** @type {Interval} */ range) => zoom.showWithMargin(range);
    const view = { shown: zoom.shown, width, x: scale.at, zoomTo };
    const { content, height } = drawLanes(explanation, view);
    made.style.height = `${height}px`;
    return [verticalLines(scale, width), content];
  });
  zoom.obeyPointer(picture);
  const made = card(
    "timeline",
    "Timeline",
    zoom.buttons(),
    picture,
    timelineLegend(explanation),
    hint(TIMELINE_HELP),
  );
  made.addEventListener("keydown", (event) => zoom.obeyKey(event));
  return made;
}
