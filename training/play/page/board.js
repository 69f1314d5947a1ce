// The board: a game's drawing with its click targets (see envs/pictures), or its text.

import { $, html, tell } from "./common.js";

const board = $("board");
const targets = () => [...board.querySelectorAll(".target")];
const shown = () => targets().filter((target) => target.dataset.step === step);

let step = "";
let play = null;
let byKeyboard = false;

/** Show a position. `onAction` gets the action that a person picks, if it is their move. */
export function show(view, onAction = null) {
  const drawing = view.svg && new DOMParser().parseFromString(view.svg, "image/svg+xml").documentElement;
  board.replaceChildren(drawing || html("pre", {}, view.text));
  play = onAction;
  goTo("");
}

/** Mark the clicks that make up `action`. */
export function suggest(action) {
  goTo("");
  const lasts = targets().filter((target) => target.dataset.action === String(action));
  const steps = lasts.map((target) => target.dataset.step).filter(Boolean);
  const firsts = targets().filter((target) => steps.includes(target.dataset.next));
  for (const target of [...firsts, ...lasts]) target.classList.add("suggested");
  if (byKeyboard) board.querySelector('.suggested[data-step=""]')?.focus();
}

export function goTo(next) {
  step = next;
  for (const target of targets()) target.setAttribute("display", target.dataset.step === step ? "inline" : "none");
  if (byKeyboard && !document.activeElement.closest("select, dialog")) shown()[0]?.focus({ preventScroll: true });
}

export function moveFocus(by) {
  const all = shown().length ? shown() : [...$("actions").querySelectorAll("button")];
  const at = all.indexOf(document.activeElement);
  all.at(at < 0 ? Math.min(by, 0) : (at + by) % all.length)?.focus();
}

/** The second click of a pair would land on whatever the first has brought up. */
export const isDoubled = (event) => event.detail > 1;

// Said on the way down, since a board that is redrawn under the pointer gets no click.
for (const part of [board, $("actions")])
  part.addEventListener("mousedown", (event) => {
    if (isDoubled(event) && $("review").hidden) tell("a double click counts once");
  });

function press(target) {
  tell("");
  if ("action" in target.dataset) play(Number(target.dataset.action));
  else goTo(target.dataset.next);
}

board.addEventListener("click", (event) => {
  if (!$("review").hidden || isDoubled(event)) return;
  const target = event.target.closest(".target");
  if (target) press(target);
  else if (!play) tell("it is not your move");
  else if (targets().length) tell("that is no legal choice: pick a place with a dashed outline");
});

board.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  if (!event.repeat && event.target.matches(".target")) press(event.target);
});

addEventListener("keydown", () => (byKeyboard = true), true);
addEventListener("pointerdown", () => (byKeyboard = false), true);
