import { sumOf } from "./dom.js";

// A flame graph's frames as a tree. Nothing here recurses, since stacks can be very deep.

const LEFT_OUT = "[too narrow for this page]";

/** @type {(frames: Frame[], caller: Frame | null, own: Partial<Frame>) => Frame} */
function addFrame(frames, caller, own) {
  const blank = { name: "", isFunction: false, width: 0, own: 0, calls: 0, height: 0 };
  const frame = { ...blank, id: frames.length, ...own, caller, callees: [] };
  caller?.callees.push(frame);
  frames.push(frame);
  return frame;
}

/** @param {Frame[]} frames */
function setHeights(frames) {
  for (const { caller, height } of frames.toReversed()) {
    if (caller) caller.height = Math.max(caller.height, height + 1);
  }
  return frames;
}

/** @type {WeakMap<FlameGraph, Frame[]>} */
const builtTrees = new WeakMap();

/**
 * All frames, each after its caller. The time of those that the page lacks has frames of its own.
 * @type {(graph: FlameGraph) => Frame[]}
 */
export function flameTree(graph) {
  const frames = builtTrees.get(graph) ?? [];
  if (frames.length) return frames;
  const open = [addFrame(frames, null, { name: "all", width: graph.width })];
  for (const { depth, name, width, own, calls } of graph.frames()) {
    const named = { name: name ?? "[unknown]", isFunction: name !== null };
    open[depth + 1] = addFrame(frames, open[depth], { ...named, width, own, calls });
  }
  for (const frame of [...frames]) {
    const width = frame.width - frame.own - sumOf(frame.callees, (callee) => callee.width);
    // Each width is rounded to a nanosecond.
    if (width > frame.callees.length + 1) addFrame(frames, frame, { name: LEFT_OUT, width });
  }
  builtTrees.set(graph, setHeights(frames));
  return frames;
}

/**
 * Only the stacks that have a matching function. The callers of those keep only that time.
 * @type {(frames: Frame[], hasName: (name: string) => boolean) => Frame[]}
 */
export function narrowedTree(frames, hasName) {
  const isWhole = frames.map(() => false);
  for (const { id, name, isFunction, caller } of frames) {
    isWhole[id] = (isFunction && hasName(name)) || (caller !== null && isWhole[caller.id]);
  }
  const widths = frames.map((frame) => (isWhole[frame.id] ? frame.width : 0));
  for (const { id, caller } of frames.toReversed()) {
    if (caller && !isWhole[caller.id]) widths[caller.id] += widths[id];
  }
  /** @type {Frame[]} */
  const kept = [];
  /** @type {Map<Frame | null, Frame>} */
  const copies = new Map();
  for (const frame of frames.filter(({ id }) => id === 0 || widths[id] > 0)) {
    const own = { ...frame, width: widths[frame.id], height: 0 };
    const part = isWhole[frame.id] ? own : { ...own, own: 0, calls: 0 };
    copies.set(frame, addFrame(kept, copies.get(frame.caller) ?? null, part));
  }
  return setHeights(kept);
}

/**
 * Neighbours in boxes of at least `least` of time. A frame that is `wide` has a box to itself.
 * @type {(frames: Frame[], wide: number, least: number) => Frame[][]}
 */
export function boxed(frames, wide, least) {
  /** @type {Frame[][]} */
  const boxes = [];
  let room = 0;
  for (const frame of frames) {
    const isNarrow = frame.width < wide;
    if (!isNarrow || room <= 0) {
      boxes.push([]);
      room = least;
    }
    boxes[boxes.length - 1].push(frame);
    room = isNarrow ? room - frame.width : 0;
  }
  return boxes;
}
