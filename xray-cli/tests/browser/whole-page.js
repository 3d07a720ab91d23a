import assert from "node:assert/strict";
import { test } from "node:test";
import { boxes, click, find, open, page, searchFor, text, texts, tooltip } from "./browser.js";

test("no view scrolls sideways, and each figure and bar is on the screen", async () => {
  const views = [
    ["shop", "#open=shop::checkout"],
    ["shop", "#function=shop::checkout"],
    ["awaiting", "#call=0"],
    ["shop slower-shop", "#open=shop::checkout"],
  ];
  for (const width of [400, 800]) {
    for (const [logs, hash] of views) {
      await open(logs, { hash, width });
      const spare = await page.evaluate(() => innerWidth - document.documentElement.scrollWidth);
      const edges = (await boxes("td, .mark")).map((box) => box.right);
      assert.ok(spare >= 0 && Math.max(...edges) <= width, `${logs}${hash} at ${width}`);
    }
  }
});

test("markup in names, threads and events stays text in every view", async () => {
  const isUnharmed = async () =>
    assert.deepEqual(
      await page.evaluate(() => [document.images.length, document.title.endsWith("xray")]),
      [0, true],
    );
  await open("markup");
  await searchFor("<IMG");
  const [name] = await texts("#functions .name");
  assert.equal(name, `<script><img src=x onerror="document.title='run'"><!--&amp;`);
  await (await find("#flames .match")).hover();
  assert.ok((await tooltip()).startsWith(name));
  await isUnharmed();
  await click("#functions .name");
  assert.equal(await text("h1"), name);
  await isUnharmed();
  await click(".max a");
  assert.equal(await text(".event code"), name.replace("<", "</"));
  await isUnharmed();
});

test("an empty log and a wrong address give a page that says what there is", async () => {
  await open("empty");
  assert.match(await text("main"), /No call stands out.*No function was called/s);
  await open("shop", {
    hash: "#call=x&function=y&time-zoom0=1e9_-3&functions-sort=z&functions-rows=q",
  });
  assert.equal((await texts("#functions .name")).length, 6);
});
