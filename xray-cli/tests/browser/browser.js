// One browser for all tests, and the actions of a user.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

const { XRAY, XRAY_BROWSER, PATH } = process.env;
const isFirefox = XRAY_BROWSER.includes("firefox");
const onPath = PATH.split(delimiter).map((folder) => join(folder, XRAY_BROWSER));
// Chromium will not start as root with its sandbox.
const chromiumFlags = ["--disable-gpu", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])];
const browser = await puppeteer.launch({
  browser: isFirefox ? "firefox" : "chrome",
  executablePath: onPath.find(existsSync) ?? assert.fail(`${XRAY_BROWSER} is not on the PATH`),
  args: isFirefox ? [] : chromiumFlags,
  timeout: 0,
});
export const page = await browser.newPage();
page.setDefaultTimeout(120_000);
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));
afterEach(() => assert.deepEqual(errors.splice(0), []));
after(() => browser.close());

export const xray = (...words) =>
  execFileSync(XRAY, words, { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });

/** Opens the report of a log, or the comparison of two. */
export async function open(logs, { hash = "", width = 1280 } = {}) {
  const [file, names] = [`${logs.replace(" ", "+")}.html`, logs.split(" ")];
  if (!existsSync(file)) xray(names.length > 1 ? "diff" : "report", ...names, "-o", file);
  await page.goto("about:blank");
  await page.setViewport({ width, height: 900 });
  await page.goto(pathToFileURL(file) + hash);
}

/** Waits until the page has followed its address. */
const settle = () =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));

/** The first element that fits `selector` and has `text` in its own text or its tooltip. */
export async function find(selector, text = "") {
  const found = await page.evaluateHandle(
    (selector, text) =>
      [...document.querySelectorAll(selector)].find((it) =>
        `${it.textContent} ${it.dataset.tip}`.includes(text),
      ),
    selector,
    text,
  );
  const element = found.asElement() ?? assert.fail(`no ${selector} has "${text}"`);
  await element.evaluate((it) => it.scrollIntoView({ block: "center" }));
  return element;
}

export async function click(selector, text) {
  await (await find(selector, text)).click();
  await settle();
}

export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
  await settle();
}

export async function searchFor(text) {
  await page.evaluate(() => document.activeElement.blur());
  await press("/", "Backspace");
  await page.keyboard.type(text);
  await settle();
}

export async function back() {
  await page.evaluate(
    () =>
      new Promise((done) => {
        addEventListener("hashchange", () => done(), { once: true });
        history.back();
      }),
  );
  await settle();
}

export const texts = (selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent));
export const text = async (selector) => (await texts(selector)).join("\n");
export const tips = (selector) => page.$$eval(selector, (all) => all.map((it) => it.dataset.tip));
export const boxes = (selector) =>
  page.$$eval(selector, (all) => all.map((it) => it.getBoundingClientRect().toJSON()));
export const cells = (table) =>
  page.$$eval(`${table} .row`, (rows) =>
    rows.map((row) => [...row.cells].map((it) => it.textContent)),
  );
export const tooltip = () => text("#tooltip:not([hidden])");

/** The rows of a table that a command prints, each by its headings. It must have no empty cell. */
export function printed(...words) {
  const lines = xray(...words)
    .trim()
    .split("\n");
  const [headings, ...rows] = lines.map((line) => line.trim().split(/ {2,}/));
  return rows.map((row) => Object.fromEntries(headings.map((heading, at) => [heading, row[at]])));
}
