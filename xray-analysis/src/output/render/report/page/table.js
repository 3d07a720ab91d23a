import { button, html } from "./dom.js";
import { count } from "./format.js";
import { adjust, setting, visit } from "./route.js";

// Tables that sort and grow. On a narrow screen each row's name goes above its figures.

/**
 * @template T
 * @typedef {object} Table
 * @property {string} id Its settings in the address begin with this.
 * @property {Column<T>[]} columns The first has the names.
 * @property {T[]} items
 * @property {string} [sort] The key of the column that sorts them at first, after `-` for descending.
 * @property {number} [length] How many rows it has at first.
 * @property {(item: T) => string | undefined} [target] Where a click on a row leads.
 * @property {(item: T) => Content} [detail] What is below a row.
 */

/** @type {<T>(items: T[], order: (item: T) => number | string, descends: boolean) => T[]} */
const sortedBy = (items, order, descends) =>
  items
    .map((item) => ({ item, key: order(item) }))
    .sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0) * (descends ? -1 : 1))
    .map(({ item }) => item);

/** @type {<T>(id: string, column: Column<T>, sort: string, isFirst: boolean) => HTMLElement} */
function columnHeading(id, { key, label, tip, order }, sort, isFirst) {
  const direction = { [key]: "ascending", [`-${key}`]: "descending" }[sort];
  const descends = direction ? direction === "ascending" : !isFirst;
  const resort = () => adjust({ [`${id}-sort`]: descends ? `-${key}` : key });
  const content = order
    ? button(`${id}-sort-${key}`, label, resort, { "data-tip": tip })
    : html("span", { "data-tip": tip, tabindex: tip && 0 }, label);
  return html("th", { class: key, scope: "col", "aria-sort": direction }, content);
}

/** @type {<T>(table: Table<T>, item: T) => Content} */
function tableRow({ columns, target, detail }, item) {
  const [address, below] = [target?.(item), detail?.(item)];
  /** @param {MouseEvent & {target: Element}} event */
  const onclick = (event) => {
    const isOwn = !event.target.closest("a, button") && getSelection()?.isCollapsed !== false;
    if (address && isOwn) visit(address);
  };
  const cells = columns.map(({ key, cell }) => html("td", { class: key }, cell(item)));
  return [
    html("tr", { class: address ? "row leads" : "row", onclick }, cells),
    below && html("tr", { class: "detail" }, html("td", { colspan: columns.length }, below)),
  ];
}

/** @type {<T>(table: Table<T>) => Content} */
export function table(spec) {
  const { id, columns, items } = spec;
  const sort = setting(`${id}-sort`) ?? spec.sort ?? "";
  const order = columns.find(({ key }) => key === sort.replace(/^-/, ""))?.order;
  const sorted = order ? sortedBy(items, order, sort.startsWith("-")) : items;
  const length = Number(setting(`${id}-rows`)) || (spec.length ?? 15);
  const headings = columns.map((column, at) => columnHeading(id, column, sort, at === 0));
  const rows = sorted.slice(0, length).map((item) => tableRow(spec, item));
  const showMore = () => adjust({ [`${id}-rows`]: length * 4 });
  return [
    html(
      "table",
      {
        class: `${id} ${columns.length > 5 ? "wide" : ""}`,
        style: `--figures:${columns.filter(({ key }) => key !== "shape").length - 1}`,
      },
      html("thead", {}, html("tr", {}, headings)),
      html("tbody", {}, rows),
    ),
    items.length > length &&
      button(`${id}-more`, `Show more of ${count(items.length)}`, showMore, { class: "more" }),
  ];
}

/**
 * A figure over a bar of its share.
 * @type {(text: string, share: number) => HTMLElement}
 */
export const withShare = (text, share) =>
  html("span", { class: "share", style: `--share:${Math.min(share || 0, 1) * 100}%` }, text);

/**
 * Buttons of which one is chosen, for the setting `key`. The first is the default.
 * @type {(key: string, choices: string[][], label: string) => HTMLElement}
 */
export function switches(key, choices, label) {
  const chosen = choices.find(([value]) => value === setting(key)) ?? choices[0];
  const buttons = choices.map((choice) => {
    const [value, text, tip] = choice;
    const attributes = { "aria-pressed": String(choice === chosen), "data-tip": tip };
    const choose = () => adjust({ [key]: value, [`${key}-zoom0`]: null, [`${key}-zoom1`]: null });
    return button(`${key}-${value}`, text, choose, attributes);
  });
  return html("div", { class: "switches", role: "group", "aria-label": label }, buttons);
}

/**
 * The button that opens or closes what is below the row `name`, and whether that is open.
 * @type {(name: string, label: string) => {isOpen: boolean, toggle: HTMLElement}}
 */
export function disclosure(name, label) {
  const open = (setting("open") ?? "").split("\n").filter(Boolean);
  const isOpen = open.includes(name);
  const next = isOpen ? open.filter((other) => other !== name) : [...open, name];
  const attributes = { class: "toggle", "aria-expanded": String(isOpen), "aria-label": label };
  const flip = () => adjust({ open: next.join("\n") || null });
  return { isOpen, toggle: button(`open-${name}`, "", flip, attributes) };
}
