import assert from "node:assert/strict";
import { test } from "node:test";
import {
  back,
  boxes,
  click,
  find,
  open,
  page,
  press,
  searchFor,
  text,
  texts,
  tooltip,
  xray,
} from "./browser.js";

test("the page opens with one finding that has each slow checkout once, in the words of `slowest`", async () => {
  await open("shop");
  const [first, cause] = xray("slowest", "shop", "-n", "1").split("\n");
  const [name, verdict] = await texts(".finding .name, .finding .verdict");
  assert.equal(`1. ${name}  ${verdict}`, first);
  assert.equal((await text(".finding .cause")).toLowerCase(), `${cause.trim().toLowerCase()}.`);
  assert.equal(new Set(await texts(".finding .chip")).size, 19);
  assert.ok((await texts("#calls .name")).every((name) => name.startsWith("shop::checkout(")));
  await click(".chip");
  assert.equal(await text("h1"), "shop::checkout(customer=1899)");
});

test("each spike of the latency chart is a call, for the pointer and for the keyboard", async () => {
  await open("shop");
  const spikes = await boxes(".dot.incident");
  const others = await boxes(".mark.dot:not(.incident)");
  assert.equal(spikes.length, 20);
  assert.ok(Math.max(...spikes.map((it) => it.bottom)) < Math.min(...others.map((it) => it.top)));
  await click(".dot.incident", "customer=599)");
  assert.equal(await text("h1"), "shop::checkout(customer=599)");
  await back();
  await (await find("#latency select")).focus();
  await press("Tab", "End");
  assert.match(await tooltip(), /customer=1999\)\n6.00 ms/);
  await press("Enter");
  assert.equal(await text("h1"), "shop::checkout(customer=1999)");
});

test("one search narrows the table, the flame graph and the calls, whatever its spaces and case", async () => {
  await open("shop");
  await searchFor(" orderREPOSITORY ");
  for (const part of ["#functions .name", "#calls .name"]) {
    const names = await texts(part);
    assert.ok(names.length > 0 && names.every((name) => name.includes("::OrderRepository as")));
  }
  const frames = await texts("#flames .box");
  assert.deepEqual(
    frames.map((frame) => frame.slice(-7)),
    [" 600 µs", " 600 µs", " 600 µs"],
  );

  await searchFor("customer=799)");
  assert.deepEqual(await texts("#calls .name"), ["shop::checkout(customer=799)"]);
  assert.deepEqual(await texts("#functions .name"), ["shop::checkout"]);
  await searchFor("no stock");
  assert.deepEqual(await texts("#calls .name"), ["shop::checkout(customer=1999)"]);
  await searchFor("absent");
  for (const part of ["#functions", "#flames", "#calls"]) {
    assert.match(await text(part), /No .* matches “absent”/);
  }
});

test("Back returns to the search and the place, and an address opens the same view", async () => {
  await open("shop");
  await searchFor("rank");
  await find("#calls .name");
  const top = await page.evaluate(() => scrollY);
  await click("#calls .name");
  await click("#timeline button", "Zoom in");
  const [hash, view] = [await page.evaluate(() => location.hash), await text("main")];
  await back();
  const place = await page.evaluate(() => [document.querySelector("#search").value, scrollY]);
  assert.deepEqual(place, ["rank", top]);
  await open("shop", { hash });
  assert.equal(await text("main"), view);
});
