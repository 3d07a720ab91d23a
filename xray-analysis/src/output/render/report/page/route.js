// All that the page shows follows from the end of its address, so links and Back work.

let address = new URLSearchParams();
let redraw = () => {};

/** @param {string} key */
export const setting = (key) => address.get(key);

/** @type {(base: URLSearchParams, patch: Patch) => string} */
function patched(base, patch) {
  const next = new URLSearchParams(base);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) next.delete(key);
    else next.set(key, String(value));
  }
  return `#${next}`;
}

/**
 * The address of another view, with none of this one's settings.
 * @param {Patch} patch
 */
export const addressOf = (patch) => patched(new URLSearchParams(), patch);

/** @param {string} hash */
export function visit(hash) {
  history.pushState(null, "", hash);
  follow();
}

/**
 * Changes settings of this view, as a step that Back undoes.
 * @param {Patch} patch
 */
export const change = (patch) => visit(patched(address, patch));

/**
 * The same for a change that is too small for a step of its own.
 * @param {Patch} patch
 */
export function adjust(patch) {
  history.replaceState(null, "", patched(address, patch));
  follow();
}

function follow() {
  address = new URLSearchParams(location.hash.slice(1));
  redraw();
}

/** @param {() => void} draw */
export function startRouting(draw) {
  redraw = draw;
  addEventListener("hashchange", follow);
  follow();
}
