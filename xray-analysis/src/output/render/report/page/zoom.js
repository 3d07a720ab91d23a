import { button, html } from "./dom.js";
import { adjust, change, setting } from "./route.js";

// The part of a timeline that is shown, and the ways to change it.

const LEAST_SHOWN = 10;
/** A shorter movement of the pointer is a click. */
const LEAST_DRAG = 5;
/** Browsers limit how often the address may change, so turns of the wheel are summed this long. */
const WHEEL_MILLISECONDS = 60;

export class Zoom {
  /** @param {number} length The length of the whole call. */
  constructor(length) {
    this.length = Math.max(length, 1);
    const start = Number(setting("from")) || 0;
    this.shown = this.fitted({ start, end: Number(setting("to")) || this.length });
    this.span = this.shown.end - this.shown.start;
  }

  /** @type {(range: Interval) => Interval} */
  fitted(range) {
    const span = Math.round(Math.min(Math.max(range.end - range.start, LEAST_SHOWN), this.length));
    const start = Math.round(Math.min(Math.max(range.start, 0), this.length - span));
    return { start, end: start + span };
  }

  /** @type {(range: Interval, apply?: (patch: Patch) => void) => void} */
  show(range, apply = change) {
    const { start, end } = this.fitted(range);
    const isAll = end - start === this.length;
    if (start === this.shown.start && end === this.shown.end) return;
    apply({ from: isAll ? null : start, to: isAll ? null : end });
  }

  /** @param {Interval} range */
  showWithMargin({ start, end }) {
    const margin = (end - start) / 20;
    this.show({ start: start - margin, end: end + margin });
  }

  /** @type {(factor: number, share?: number) => void} */
  scale(factor, share = 0.5) {
    const start = this.shown.start + this.span * share * (1 - factor);
    this.show({ start, end: start + this.span * factor }, adjust);
  }

  /** @param {number} share */
  pan(share) {
    const start = this.shown.start + this.span * share;
    this.show({ start, end: start + this.span }, adjust);
  }

  /** @returns {[string, string, string, () => void][]} Each one's key, sign, meaning and effect. */
  commands() {
    return [
      ["+", "+", "Zoom in", () => this.scale(0.5)],
      ["-", "−", "Zoom out", () => this.scale(2)],
      ["[", "←", "Earlier", () => this.pan(-0.25)],
      ["]", "→", "Later", () => this.pan(0.25)],
      ["0", "Whole call", "Show the whole call", () => this.show({ start: 0, end: this.length })],
    ];
  }

  buttons() {
    const buttons = this.commands().map(([key, sign, meaning, effect]) => {
      const attributes = { "aria-label": meaning, "data-tip": `${meaning} (key ${key})` };
      return button(`zoom-${key}`, sign, effect, attributes);
    });
    return html("div", { class: "switches", role: "group", "aria-label": "Zoom" }, buttons);
  }

  /** @param {KeyboardEvent} event */
  obeyKey({ key, ctrlKey, metaKey }) {
    const meant = { "=": "+", Escape: "0" }[key] ?? key;
    if (!ctrlKey && !metaKey) this.commands().find(([own]) => own === meant)?.[3]();
  }

  /**
   * Lets a drag across `picture` choose a part of it, and the wheel zoom while Ctrl is held.
   * @param {HTMLElement} picture
   */
  obeyPointer(picture) {
    /** @param {MouseEvent} event */
    const xOf = (event) =>
      Math.min(
        Math.max(event.clientX - picture.getBoundingClientRect().left, 0),
        picture.clientWidth,
      );
    const brush = html("div", { class: "brush" });
    /** @type {number | null} */
    let anchor = null;
    picture.onpointerdown = (event) => {
      anchor = xOf(event);
    };
    picture.onpointermove = (event) => {
      const width = anchor === null || event.buttons !== 1 ? 0 : Math.abs(xOf(event) - anchor);
      if (anchor === null || width < LEAST_DRAG) return;
      picture.setPointerCapture(event.pointerId);
      brush.style.cssText = `left:${Math.min(anchor, xOf(event))}px;width:${width}px`;
      picture.append(brush);
    };
    picture.onpointercancel = () => brush.remove();
    picture.onpointerup = (event) => {
      const ends = [anchor ?? 0, xOf(event)].sort((a, b) => a - b);
      const [start, end] = ends.map(
        (x) => this.shown.start + (x / picture.clientWidth) * this.span,
      );
      const hasDragged = brush.isConnected;
      anchor = null;
      brush.remove();
      if (hasDragged) this.show({ start, end });
    };
    let turned = 0;
    picture.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const apply = () => {
        this.scale(2 ** (turned / 120), xOf(event) / picture.clientWidth);
        turned = 0;
      };
      if (!turned) setTimeout(apply, WHEEL_MILLISECONDS);
      turned += event.deltaY;
    };
  }
}
