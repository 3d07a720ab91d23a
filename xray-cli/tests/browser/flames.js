import assert from "node:assert/strict";
import { test } from "node:test";
import { back, click, find, open, press, text, texts, tips, tooltip, xray } from "./browser.js";

test("each kind of time is as wide as in `flamegraph`", async () => {
  await open("awaiting");
  for (const [label, time] of [
    ["Wall", "wall"],
    ["On CPU", "on-cpu"],
    ["Off CPU", "off-cpu"],
  ]) {
    await click("#flames button", label);
    const picture = xray("flamegraph", "awaiting", "--time", time);
    for (const name of ["all", "db::commit", "db::query"]) {
      const nanos = picture.match(`<title>${name} \\(([\\d,]+) ns`)[1].replaceAll(",", "");
      const tip = (await tips("#flames .box")).find((tip) => tip.startsWith(`${name}\n`));
      assert.ok(tip.startsWith(`${name}\n${(nanos / 1e6).toPrecision(3)} ms`), `${time}: ${tip}`);
    }
  }
});

test("6,000 equal functions are all drawn, and zooming reaches each by name", async () => {
  await open("equal");
  const gathered = (await tips("#flames .gathered")).map((tip) => Number.parseInt(tip, 10));
  assert.equal(
    gathered.reduce((sum, frames) => sum + frames),
    6000,
  );
  await click("#flames .gathered");
  await click("#flames .box", "app::f0003");
  assert.deepEqual(await texts("#flames .box"), ["all 6.00 ms", "app::f0003 1.00 µs"]);
  await back();
  await click("#flames button", "Show all");
  assert.equal((await tips("#flames .gathered")).length, gathered.length);
});

test("the bottom of 301 levels is announced, and can be reached", async () => {
  await open("deep");
  assert.equal(await text("#flames .gathered"), "270 deeper levels");
  while ((await text("#flames")).includes("deeper")) await click("#flames .gathered", "deeper");
  assert.match((await texts("#flames .box")).at(-1), /^app::bottom /);
});

test("a narrow label keeps the function and loses the crate", async () => {
  await open("shop", { hash: "#q=Repository", width: 460 });
  const labels = (await texts("#flames .box")).slice(2).map((label) => label.split(" ")[0]);
  assert.deepEqual(labels, ["OrderRepository::find", "UserRepository::find"]);
});

test("the keyboard moves among frames, reads their tooltips, and zooms in and out", async () => {
  await open("shop");
  await (await find("#flames button", "Off CPU")).focus();
  await press("Tab", "ArrowDown", "ArrowDown", "End");
  assert.match(await tooltip(), /^shop::rank\n110 ms, .* 20 calls/);
  await press("Enter");
  assert.equal((await texts("#flames .caller")).length, 3);
  await press("Escape");
  assert.equal((await texts("#flames .caller")).length, 2);
  await press("ArrowUp");
  assert.match(await tooltip(), /^shop::note_order\n/);
});
