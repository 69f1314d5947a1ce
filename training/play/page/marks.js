// Marks on the board that show what an action does. The drawing brings a hidden one for each legal action.

import { $, svg } from "./common.js";

const LABEL_WIDTH = 66;
const SHIFTS = { played: -0.52, best: 0.52 }; // Side by side, in case both labels belong on one place.

let pinned = null;

/** Mark `action` as "played", "best", "hint" or "preview". With no action, take that mark away. */
export function mark(role, action) {
  for (const old of $("board").querySelectorAll(`.${role}`)) old.remove();
  const hidden = $("board").querySelector(`[data-mark="${action}"]`);
  if (!hidden) return;
  const copy = svg("g", { class: `mark ${role}`, "data-shows": action, "aria-hidden": true });
  copy.append(...hidden.cloneNode(true).childNodes);
  // From the bottom up: the picture, the preview, the other marks, the targets with their tags, and the labels.
  if (role === "preview") return hidden.parentNode.after(copy);
  const drawing = hidden.ownerSVGElement;
  drawing.insertBefore(copy, drawing.querySelector(":scope > :is([data-step], .label)"));
  if (role in SHIFTS) label(role, Number(hidden.dataset.x) + LABEL_WIDTH * SHIFTS[role], hidden.dataset.y);
}

/** Write `role` on the board, over everything else, and return that label. */
export function label(role, x, y) {
  const pill = svg("rect", { x: -LABEL_WIDTH / 2, y: -15, width: LABEL_WIDTH, height: 22, rx: 11 });
  const place = { class: `label ${role}`, transform: `translate(${x} ${y})`, "aria-hidden": true };
  return $("board").firstChild.appendChild(svg("g", place, pill, svg("text", { y: 1 }, role)));
}

/** Preview `action` whenever the pointer and the focus are on no other. */
export function pin(action) {
  pinned = action;
  mark("preview", action);
}

// A target on the board and a button in a list both name their action.
for (const type of ["pointerover", "focusin"])
  addEventListener(type, (event) => mark("preview", event.target.closest?.("[data-action]")?.dataset.action ?? pinned));
