import { greatest, html, sized } from "./dom.js";
import { hueOf, shortName } from "./format.js";

// The marks of a chart. A chart is one stop for Tab, and the arrow keys move among its marks.

export const ROW_HEIGHT = 22;
/** The width of a character in a box, and the room around its text. */
const [CHARACTER, PADDING] = [7.25, 8];

/**
 * @typedef {object} Mark
 * @property {string} key Tells it from all others in the page.
 * @property {string} tip
 * @property {number[]} place Its left, top, width and height in pixels.
 * @property {string} [kind]
 * @property {string} [style]
 * @property {(() => void) | null} [action]
 */

/** @type {(mark: Mark, ...content: Content[]) => HTMLElement} */
export function mark({ key, tip, place, kind = "", style = "", action }, ...content) {
  const [left, top, width, height] = place.map((pixels) => `${pixels.toFixed(1)}px`);
  const attributes = {
    class: `mark ${kind}`,
    style: `left:${left};top:${top};width:${width};height:${height};${style}`,
    role: action ? "button" : "img",
    tabindex: -1,
    "aria-label": tip,
    "data-tip": tip,
    "data-key": key,
    onclick: action,
  };
  return html("div", attributes, content);
}

/** @param {number} width */
export const roomIn = (width) => Math.floor((width - PADDING) / CHARACTER);

/**
 * The box of a function in a flame graph or a timeline. The `extras` follow its name if they fit.
 * @type {(box: Mark, name: string, ...extras: string[]) => HTMLElement}
 */
export function nameBox(box, name, ...extras) {
  const room = roomIn(box.place[2]);
  let label = shortName(name, room);
  for (const extra of extras) if (label && label.length + extra.length <= room) label += extra;
  return mark({ ...box, kind: `box ${box.kind ?? ""}`, style: `--hue:${hueOf(name)}` }, label);
}

/** @type {(marks: Element[], from: Element, key: string) => Element | undefined} */
function neighbour(marks, from, key) {
  const at = marks.indexOf(from);
  const inOrder = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: marks.length - 1 }[key];
  if (inOrder !== undefined) return marks[inOrder] ?? from;
  const direction = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (!direction) return undefined;
  const own = from.getBoundingClientRect();
  const beyond = marks
    .map((other) => ({ other, box: other.getBoundingClientRect() }))
    .filter(({ box }) => (box.top - own.top) * direction > 1);
  const nearest = greatest(beyond, ({ box }) => {
    const apart = Math.max(0, box.left - own.right + 1, own.left - box.right + 1);
    return -Math.abs(box.top - own.top) - ROW_HEIGHT * apart;
  });
  return nearest?.other ?? from;
}

/**
 * A chart of marks, which `draw` makes once its width is known.
 * @type {(kind: string, label: string, draw: (width: number, made: HTMLElement) => Content) => HTMLElement}
 */
export function chart(kind, label, draw) {
  const made = sized({ class: `chart ${kind}`, role: "group", "aria-label": label }, (width) => {
    queueMicrotask(() => made.contains(document.activeElement) || setStop(marks()[0]));
    return draw(width, made);
  });
  const marks = () => [...made.querySelectorAll(".mark")];
  /** @param {Element | undefined} stop */
  const setStop = (stop) => {
    made.querySelector('.mark[tabindex="0"]')?.setAttribute("tabindex", "-1");
    stop?.setAttribute("tabindex", "0");
  };
  made.addEventListener("focusin", () => setStop(made.querySelector(".mark:focus") ?? undefined));
  made.addEventListener("keydown", (event) => {
    const from = /** @type {HTMLElement} */ (event.target);
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const next = neighbour(marks(), from, event.key);
    if (next instanceof HTMLElement) next.focus();
    else if (event.key === "Enter" || event.key === " ") from.click();
    else return;
    event.preventDefault();
  });
  return made;
}
