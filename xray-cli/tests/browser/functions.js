import assert from "node:assert/strict";
import { test } from "node:test";
import {
  back,
  boxes,
  cells,
  click,
  find,
  open,
  press,
  printed,
  searchFor,
  text,
  texts,
  tips,
  tooltip,
  xray,
} from "./browser.js";

test("the table has the figures of `account`, with whole names and the budget's marks", async () => {
  await open("shop");
  const keys = ["calls", "total", "self", "cpu", "median", "p90", "p99", "max"];
  const rows = printed("account", "shop");
  const shown = await cells("#functions");
  assert.deepEqual(
    await texts("#functions .name"),
    rows.map((row) => row.function),
  );
  assert.deepEqual(
    shown.map((row) => row.slice(1, -1)),
    rows.map((row) => keys.map((key) => row[key])),
  );
  assert.equal(shown.at(-1)[0], "shop::tickpartial");
});

test("the crates have the figures of `account`, and each opens its functions", async () => {
  await open("shop");
  await click("button", "By crate");
  const rows = printed("account", "shop", "--by-crate");
  const figures = rows.map((row) => [row.crate, row.functions, row.calls, row.self]);
  assert.deepEqual(await cells("#functions"), figures);
  await click("#functions button", "storage");
  assert.equal((await cells("#functions")).length, 2);
});

test("a row, a max and a bar of the tail each open a call", async () => {
  await open("shop");
  await click("#functions td.p90");
  assert.equal(await text("h1"), "shop::checkout(customer=1999)");
  await back();
  await click("#functions td.max a", "349 ns");
  assert.match(await text(".lead"), /UserRepository.*349 ns, /);
  await back();
  await click(".toggle");
  await click(".bar", "4.19 ms to 5.24 ms: 4 calls");
  assert.equal(await text("h1"), "shop::checkout(customer=399)");
});

test("a histogram has counts and values, shows 0 ns, and stays open through a sort", async () => {
  await open("shop");
  await click("#functions tr:last-child .toggle");
  await click("#functions th button", "calls");
  assert.deepEqual(await texts(".histogram .grid-y"), ["1", "10", "100", "1,000"]);
  assert.deepEqual(await texts(".histogram .bar"), ["1,000", "1,000"]);
  assert.match(await text(".percentile"), /median ~ 1 ns\np99 ~ 1 ns\nmax/);
  const [zero, one] = await boxes(".bar i");
  assert.ok(zero.width >= 3 && zero.height > 100 && zero.right <= one.left);
  await (await find("#functions th button", "max")).focus();
  await press("Enter");
  assert.equal(await tooltip(), "Its slowest complete call");
  assert.match((await tips(".bar"))[0], /^0 ns to 1 ns: 1,000 calls/);
});

test("a function has its callers and callees, which lead on", async () => {
  await open("shop");
  await click("#functions .name", "note_order");
  assert.deepEqual(await cells("#callers"), [["shop::checkout", "2,000", "111 ms"]]);
  assert.deepEqual(await cells("#callees"), [["shop::rank", "20", "110 ms"]]);
  await click("#callees .name");
  assert.equal(await text("h1"), "shop::rank");
});

test("the cheapest of 10,000 functions is found, and leads to its slowest call", async () => {
  await open("whole");
  await searchFor("Type0::");
  await click("#functions td.max a");
  assert.match(await text("main"), /Type0::method244 ns/);
  const words = (await text("pre")).replace("LOG", "whole").replaceAll("'", "").split(" ");
  assert.match(xray(...words.slice(1)), /^1. .*Type0::method {2}244 ns/);
});

test("a comparison has the figures of `diff`, and both runs' histograms, findings and flames", async () => {
  await open("shop slower-shop");
  const rows = printed("diff", "shop", "slower-shop");
  const keys = [
    "function",
    "change",
    "median before",
    "median after",
    "calls before",
    "calls after",
  ];
  assert.deepEqual(
    (await cells("#changes")).sort(),
    rows.map((row) => keys.map((key) => row[key])).sort(),
  );
  await click(".toggle");
  for (const part of [".histogram", ".finding", ".flames"]) {
    const [before, after] = await boxes(part);
    assert.ok(before.top === after.top && before.right < after.left, part);
  }
  await click("#findings-1 .name");
  assert.match(await text(".verdict"), /^10.0 ms/);
});
