import { byId } from "./dom.js";

// Shows the `data-tip` of whatever has the pointer or the keyboard's focus.

const TIP_MARGIN = 8;

export function hideTip() {
  byId("tooltip").hidden = true;
}

/** @type {(target: EventTarget | null, pointerX?: number) => void} */
export function showTip(target, pointerX) {
  const owner = target instanceof Element ? target.closest("[data-tip]") : null;
  const tooltip = byId("tooltip");
  tooltip.hidden = !owner;
  if (!owner) return;
  tooltip.textContent = owner.getAttribute("data-tip");
  tooltip.style.left = "0";
  const [around, own] = [owner.getBoundingClientRect(), tooltip.getBoundingClientRect()];
  const room = document.documentElement.clientWidth - own.width - TIP_MARGIN;
  const below = around.bottom + TIP_MARGIN;
  const top = below + own.height < innerHeight ? below : around.top - own.height - TIP_MARGIN;
  tooltip.style.left = `${Math.max(TIP_MARGIN, Math.min(pointerX ?? around.left, room))}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}

export function startTips() {
  const showFocused = () => showTip(document.querySelector(":focus-visible"));
  addEventListener("pointermove", (event) => showTip(event.target, event.clientX));
  addEventListener("focusin", showFocused);
  addEventListener("focusout", hideTip);
  addEventListener("scroll", showFocused);
  addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
}
