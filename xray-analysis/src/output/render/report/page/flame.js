import { button, card, hint, html, sumOf } from "./dom.js";
import { boxed, flameTree, narrowedTree } from "./flame-tree.js";
import { count, counted, percent, time } from "./format.js";
import { functionLink } from "./links.js";
import { chart, mark, nameBox, ROW_HEIGHT, roomIn } from "./marks.js";
import { change, setting } from "./route.js";
import { switches } from "./table.js";

// Draws a flame graph. Frames that are too narrow or too deep to draw are in boxes that zoom to them.

const DRAWN_LEVELS = 32;
const DRAWN_CALLERS = 4;
/** In pixels: the narrowest frame, and the width to which narrower ones are gathered. */
const [NARROWEST, GATHERED] = [4, 48];

/** @type {Record<string, string[]>} */
const TIMES = {
  wall: ["Wall", "All the time in calls, running or waiting, on all threads"],
  "on-cpu": ["On CPU", "The time for which calls ran"],
  "off-cpu": ["Off CPU", "The time for which calls were blocked, preempted or pending"],
};

/** @param {Frame[]} frames */
const widthOf = (frames) => sumOf(frames, (frame) => frame.width);

/**
 * The neighbouring frames that the setting `key` names.
 * @type {(frames: Frame[], key: string) => Frame[]}
 */
function zoomedFrames(frames, key) {
  const [id, length] = (setting(key) ?? "0").split("_").map(Number);
  const first = frames.find((frame) => frame.id === id) ?? frames[0];
  const peers = first.caller?.callees ?? [first];
  return peers.slice(peers.indexOf(first)).slice(0, Math.max(length || 1, 1));
}

class FlameDrawing {
  /** @type {{row: number, made: HTMLElement}[]} */
  boxes = [];

  /**
   * @param {string} key The setting that has its zoom.
   * @param {Frame} root
   * @param {Matches} matches
   */
  constructor(key, root, matches) {
    this.key = key;
    this.root = root;
    this.matches = matches;
  }

  /** @param {Frame[]} frames */
  zoomTo([first, ...others]) {
    const length = others.length ? `_${others.length + 1}` : "";
    change({ [this.key]: first === this.root ? null : first.id + length });
  }

  /** @type {(frame: Frame, row: number, left: number, width: number, kind?: string) => void} */
  addFrame(frame, row, left, width, kind = "") {
    const share = percent(frame.width / (this.root.width || 1));
    const figures = [`${time(frame.width)}, ${share} of all`];
    if (frame.calls) figures.push(`self ${time(frame.own)}`, counted(frame.calls, "call"));
    const isMatch = this.matches.text && this.matches.hasName(frame.name);
    const box = {
      key: `${this.key}-${frame.id}`,
      kind: `${kind} ${frame.isFunction ? "" : "plain"} ${isMatch ? "match" : ""}`,
      place: [left, row * ROW_HEIGHT, Math.max(width, 1), ROW_HEIGHT - 1],
      tip: `${frame.name}\n${figures.join(", ")}`,
      action: () => this.zoomTo([frame]),
    };
    this.boxes.push({ row, made: nameBox(box, frame.name, ` ${time(frame.width)}`) });
  }

  /** @type {(frames: Frame[], text: string, row: number, left: number, width: number) => void} */
  addStandIn(frames, text, row, left, width) {
    const box = {
      key: `${this.key}-${frames[0].id}-${text}`,
      kind: "box gathered",
      place: [left, row * ROW_HEIGHT, Math.max(width, 1), ROW_HEIGHT - 1],
      tip: `${text}, ${time(widthOf(frames))}\nZoom to see them`,
      action: () => this.zoomTo(frames),
    };
    const label = [text, text.replace(/ \w+/, ""), text.split(" ")[0]].find(
      (it) => it.length <= roomIn(width),
    );
    this.boxes.push({ row, made: mark(box, label) });
  }

  /** @type {(zoomed: Frame[], width: number) => HTMLElement[]} */
  draw(zoomed, width) {
    const callers = [];
    for (let frame = zoomed[0].caller; frame; frame = frame.caller) callers.push(frame);
    callers.reverse();
    let row = 0;
    if (callers.length > DRAWN_CALLERS + 2) {
      const hidden = callers.splice(0, callers.length - DRAWN_CALLERS);
      const above = hidden[Math.max(hidden.length - DRAWN_LEVELS / 2, 1)];
      this.addFrame(this.root, row++, 0, width, "caller");
      this.addStandIn([above], counted(hidden.length - 1, "more caller"), row++, 0, width);
    }
    for (const caller of callers) this.addFrame(caller, row++, 0, width, "caller");
    this.addLevel(zoomed, { row, lastRow: row + DRAWN_LEVELS }, 0, width / (widthOf(zoomed) || 1));
    return this.boxes.sort((a, b) => a.row - b.row).map(({ made }) => made);
  }

  /** @type {(frames: Frame[], rows: {row: number, lastRow: number}, start: number, scale: number) => void} */
  addLevel(frames, { row, lastRow }, start, scale) {
    let left = start;
    for (const box of boxed(frames, NARROWEST / scale, GATHERED / scale)) {
      const [[frame], width] = [box, widthOf(box) * scale];
      if (box.length > 1 || (width < NARROWEST && frame.height > 0)) {
        const text =
          box.length > 1 ? `${count(box.length)} narrow frames` : `${frame.name} and its callees`;
        this.addStandIn(box, text, row, left, width);
      } else if (row === lastRow && frame.height > 0) {
        this.addStandIn(box, counted(frame.height + 1, "deeper level"), row, left, width);
      } else {
        this.addFrame(frame, row, left, width);
        this.addLevel(frame.callees, { row: row + 1, lastRow }, left, scale);
      }
      left += width;
    }
  }
}

/** @type {(run: Run, matches: Matches) => Content} */
export function flameGraph(run, matches) {
  const wanted = setting("time") ?? "wall";
  const graph = run.flameGraphs.find(({ time }) => time === wanted);
  if (!graph) return hint("This log has no CPU times.");
  const frames = matches.text ? narrowedTree(flameTree(graph), matches.hasName) : flameTree(graph);
  const [root] = frames;
  if (!root.width) return hint(matches.text ? `No stack matches “${matches.text}”.` : "No time.");
  const key = `time-zoom${run.index}`;
  const [zoomed, drawing] = [zoomedFrames(frames, key), new FlameDrawing(key, root, matches)];
  const { caller, isFunction, name } = zoomed[0];
  const picture = chart("flames", "Flame graph", (width, made) => {
    const boxes = drawing.draw(zoomed, width);
    made.style.height = `${((drawing.boxes.at(-1)?.row ?? 0) + 1) * ROW_HEIGHT}px`;
    return boxes;
  });
  picture.addEventListener("keydown", ({ key }) => {
    if (caller && (key === "Escape" || key === "-")) drawing.zoomTo([caller]);
  });
  const tools = caller && [
    button(`${key}-out`, "Zoom out", () => drawing.zoomTo([caller])),
    button(`${key}-all`, "Show all", () => drawing.zoomTo([root])),
    isFunction && zoomed.length === 1 && functionLink(run, name),
  ];
  const use = matches.text ? `Only the stacks that match “${matches.text}”. ` : "";
  const help = hint(`${use}Choose a frame to zoom in. Arrow keys move, and Escape zooms out.`);
  return [html("div", { class: "tools above" }, tools || help), picture];
}

/** @type {(runs: Run[], content: Content) => HTMLElement} */
export function flameCard(runs, content) {
  const times = new Set(runs.flatMap((run) => run.flameGraphs.map(({ time }) => time)));
  const choices = [...times].map((time) => [time, ...TIMES[time]]);
  return card("flames", "Flame graph", switches("time", choices, "Time to draw"), content);
}
