import assert from "node:assert/strict";
import { test } from "node:test";
import {
  back,
  boxes,
  cells,
  click,
  find,
  open,
  page,
  press,
  text,
  texts,
  tips,
  xray,
} from "./browser.js";

async function openWorst(log) {
  await open(log);
  await click(".finding .name");
}

const shownRange = () =>
  page.evaluate(() => {
    const settings = new URLSearchParams(location.hash.slice(1));
    return ["from", "to"].map((key) => Number(settings.get(key)));
  });

test("a call that waits across many polls has every state, its holdup and an arrow from that", async () => {
  await openWorst("awaiting");
  const [call] = JSON.parse(xray("slowest", "awaiting", "-n", "1", "-f", "json")).calls;
  assert.equal((await text(".lead .cause")).toLowerCase(), `${call.cause.toLowerCase()}.`);
  assert.deepEqual(await texts(".lane-title b"), [
    "This call",
    "Held up by thread 2 (writer) in db::commit, which was blocked on fsync /wal",
  ]);
  assert.deepEqual(await texts(".swatch"), ["running", "preempted", "blocked", "waiting", "ready"]);
  const states = (await tips(".box.state")).join();
  for (const state of [
    "waiting for 40.0 ms",
    "ready for 5.00",
    "mostly waiting",
    "blocked for 32.0 ms",
    "preempted",
  ]) {
    assert.ok(states.includes(state), `${state} in ${states}`);
  }
  assert.equal((await boxes(".wake.between")).length, 1);
  assert.ok(
    (await tips(".arrow")).includes(
      "woken by thread 2 (writer) at +49.0 ms, and polled 5.00 ms later",
    ),
  );
  const times = (await cells("#causes")).map((row) => row[1]).slice(0, 3);
  assert.deepEqual(
    times,
    call.causes.slice(0, 3).map(({ ns }) => `${(ns / 1e6).toPrecision(3)} ms`),
  );
  assert.match(await text("#places"), /typical time.*typical calls.*A typical call is the mean/);
});

test("a timeline zooms by a drag, a box, the keys and the wheel, and Back undoes that", async () => {
  await openWorst("awaiting");
  const { x, y, width } = await (await find(".timeline")).boundingBox();
  await page.mouse.move(x + width / 4, y + 30);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + 30, { steps: 3 });
  await page.mouse.up();
  assert.deepEqual(
    (await shownRange()).map((time) => Math.round(time / 1.35e6)),
    [10, 20],
  );
  await back();
  assert.deepEqual(await shownRange(), [0, 0]);

  await click(".box.state", "ready for 5.00 ms");
  assert.deepEqual(await shownRange(), [48_501_000, 54_001_000]);
  await press("+");
  assert.deepEqual(await shownRange(), [49_876_000, 52_626_000]);
  await press("0");
  assert.deepEqual(await shownRange(), [0, 0]);
  await page.keyboard.down("Control");
  await page.mouse.wheel({ deltaY: -120 });
  await page.keyboard.up("Control");
  await page.waitForFunction(() => location.hash.includes("to="));
});

test("close events share a mark that opens them all, and part when zoomed", async () => {
  await openWorst("shop");
  assert.deepEqual(await texts(".cluster"), ["40"]);
  await click(".cluster");
  const events = await texts(".event.chosen code");
  assert.deepEqual([events.length, events[20]], [40, "error: no stock"]);
  const hash = await page.evaluate(() => location.hash);
  await open("shop", { hash: `${hash}&from=800&to=842` });
  const marks = await boxes(".cluster");
  assert.equal(marks.length, 40);
  assert.ok(marks.slice(1).every((mark, at) => mark.left >= marks[at].right));
});
