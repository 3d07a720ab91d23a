// Makes elements. Text reaches the page only as text nodes and attribute values, never as markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {Element} T
 * @param {T} made
 * @param {Attributes} attributes
 * @param {Content} content
 */
export function fill(made, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name.slice("on".length), value);
    else if (value !== null && value !== undefined && value !== false) {
      made.setAttribute(name, String(value));
    }
  }
  if (Array.isArray(content)) for (const part of content) fill(made, {}, part);
  else if (content) made.append(content);
  return made;
}

/** @type {(tag: string, attributes: Attributes, ...content: Content[]) => HTMLElement} */
export const html = (tag, attributes, ...content) =>
  fill(document.createElement(tag), attributes, content);

/** @type {(tag: string, attributes: Attributes, ...content: Content[]) => SVGElement} */
export const svg = (tag, attributes, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @type {(() => void)[]} */
const undrawn = [];

/**
 * An element whose content depends on its width, and so is drawn once it is in the page.
 * @param {Attributes} attributes
 * @param {(width: number, made: HTMLElement) => Content} draw
 */
export function sized(attributes, draw) {
  const made = html("div", attributes);
  undrawn.push(() => fill(made, {}, draw(made.clientWidth, made)));
  return made;
}

export function drawSized() {
  for (const draw of undrawn.splice(0)) draw();
}

/** @type {(id: string, title: Content, tools: Content, ...content: Content[]) => HTMLElement} */
export const card = (id, title, tools, ...content) =>
  html("section", { id }, html("div", { class: "heading" }, html("h2", {}, title), tools), content);

/** @param {Content[]} content */
export const hint = (...content) => html("p", { class: "hint" }, content);

/**
 * A button keeps the focus when the page is drawn again, since its key tells it from all others.
 * @type {(key: string, label: Content, onclick: () => void, attributes?: Attributes) => HTMLElement}
 */
export const button = (key, label, onclick, attributes = {}) =>
  html("button", { type: "button", "data-key": key, onclick, ...attributes }, label);

/** @type {<T>(items: T[], size: (item: T) => number) => T | undefined} */
export const greatest = (items, size) =>
  items.reduce((best, item) => (size(item) > size(best) ? item : best), items[0]);

/** @type {<T>(items: T[], size: (item: T) => number) => number} */
export const sumOf = (items, size) => items.reduce((sum, item) => sum + size(item), 0);

/**
 * The items with each key, in the order of the keys' first items.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
export function grouped(items, keyOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
