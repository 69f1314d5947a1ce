// Plays a table: shows the server's state, sends a person's actions, and asks for the other moves one at a time.

import * as board from "./board.js";
import { $, ask, command, emblem, html, player, ranked, request, tell } from "./common.js";
import * as review from "./review.js";
import * as setup from "./setup.js";

let state = null;
let paused = false;
let timer = null;
let queue = Promise.resolve();

const hasPerson = () => state.seats.some((seat) => seat.human);
const isAutomatic = () => !state.ending && !state.actions.length;

/** Run `task` once this table's earlier ones are done. If it is refused, say why and show what the server has. */
function enqueue(task) {
  const { id } = state;
  const isCurrent = () => state.id === id;
  clearTimeout(timer);
  queue = queue.then(async () => {
    if (!isCurrent()) return;
    document.body.ariaBusy = "true";
    try {
      await task();
    } catch (error) {
      if (!isCurrent()) return;
      tell(error.message);
      const fresh = error.status === 409 && (await ask(`tables/${id}`).catch(() => null));
      paused ||= !fresh && isAutomatic(); // Or an agent that fails would be asked for ever.
      update(fresh || state);
    } finally {
      if (isCurrent()) document.body.ariaBusy = "false";
    }
  });
}

function begin(table) {
  sessionStorage.setItem("table", table.id); // Each tab has its own, and keeps it over a reload.
  [state, paused, queue] = [table, false, Promise.resolve()];
  document.body.ariaBusy = "false";
  $("choices").open = !table.board.svg;
  tell("");
  setReview(table.replay);
}

function update(table) {
  if (table.id !== state.id) return;
  state = table;
  if (!review.isOpen()) render();
}

function schedule() {
  clearTimeout(timer);
  if (isAutomatic() && !paused && !review.isOpen()) timer = setTimeout(advance, Number($("pace").value));
}

const advance = () => enqueue(async () => isAutomatic() && update(await command(state, "advance")));

function render() {
  const seen = state; // A click counts for the position that it was made on, whatever has happened since.
  const play = (action) => enqueue(async () => update(await command(seen, "play", { action })));
  board.show(state.board, state.actions.length ? play : null);
  showActions(state.actions, ({ name }) => [name], play);
  $("hint-source").hidden = true;
  $("hint").onclick = () => enqueue(() => hint(seen, play));

  $("status").replaceChildren(...status());
  $("undo").disabled = !state.canUndo;
  $("hint").disabled = !state.actions.length;
  $("pause").disabled = Boolean(state.ending);
  $("pause").textContent = paused ? "Go on" : "Pause";
  $("step").hidden = !paused || !isAutomatic();
  $("analyse").classList.toggle("primary", Boolean(state.ending));
  const isTurn = (seat) => !state.ending && seat === state.player;
  $("seats").replaceChildren(
    ...state.seats.map((_, seat) => html("li", { "aria-current": isTurn(seat) }, player(state, seat))),
  );
  const lines = state.log.map(({ seat, chance, name }, number) =>
    html(
      "li",
      { class: chance ? "muted" : "" },
      html("span", { class: "count" }, number),
      emblem(seat),
      chance ? `chance: ${name}` : name,
    ),
  );
  $("log").replaceChildren(...lines.reverse());
  schedule();
}

function status() {
  if (state.ending) return [state.ending];
  const who = player(state, state.player);
  if (state.actions.length) return [who, html("span", {}, "Your move")];
  return [who, html("span", { class: "muted" }, paused ? "paused" : state.chance ? "waits for chance…" : "thinks…")];
}

function showActions(choices, cells, play) {
  const items = choices.map((choice) => {
    const button = html("button", {}, ...cells(choice));
    button.onclick = (event) => {
      if (board.isDoubled(event)) return;
      tell("");
      play(choice.action);
    };
    return html("li", {}, button);
  });
  const none = html("li", { class: "muted" }, state.ending ? "The game is over." : "It is not your move.");
  $("actions").replaceChildren(...(items.length ? items : [none]));
}

async function hint(seen, play) {
  if (state !== seen) return;
  const { ranking, source } = await command(seen, "hint");
  if (state !== seen || review.isOpen()) return;
  showActions(ranking, (choice) => ranked(choice, ranking), play);
  Object.assign($("hint-source"), { hidden: false, textContent: source });
  $("choices").open = true;
  board.suggest(ranking[0].action);
}

function setReview(wanted) {
  clearTimeout(timer);
  document.title = `${state.title} · flyflea`;
  $("title").textContent = state.title;
  $("review").hidden = !wanted;
  $("playing").hidden = wanted;
  document.body.classList.toggle("reviewing", wanted);
  $("save").disabled = false;
  Object.assign($("analyse"), { disabled: state.replay, textContent: wanted && !state.replay ? "Game" : "Analysis" });
  $("analyse").classList.remove("primary");
  if (wanted) return review.open(state);
  review.close();
  render();
}

async function save() {
  try {
    const href = URL.createObjectURL(await (await request(`tables/${state.id}/record`)).blob());
    html("a", { href, download: `${state.game}.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    tell(error.message);
  }
}

$("new").onclick = () => setup.open(state, begin);
$("save").onclick = save;
$("analyse").onclick = () => enqueue(() => void setReview(!review.isOpen()));
$("step").onclick = advance;
$("message").onclick = () => tell("");
$("undo").onclick = () =>
  enqueue(async () => {
    tell("");
    paused = !hasPerson(); // Or the agents would play the move again at once.
    update(await command(state, "undo"));
  });
$("pause").onclick = () => {
  paused = !paused;
  tell("");
  render();
};
$("pace").value = localStorage.getItem("pace") ?? $("pace").value;
$("pace").onchange = () => {
  localStorage.setItem("pace", $("pace").value);
  if (state) schedule();
};

const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("setup").open || event.target.matches("select")) return;
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
  if (button?.offsetParent && !event.repeat) button.click();
  else if (event.key in ARROWS) (review.isOpen() ? review.step : board.moveFocus)(ARROWS[event.key]);
  else if (event.key === "Escape") {
    board.goTo("");
    tell("");
  } else return;
  event.preventDefault();
});

try {
  const id = sessionStorage.getItem("table");
  begin((id && (await ask(`tables/${id}`).catch(() => null))) || (await ask("tables", {})));
} catch (error) {
  $("status").textContent = "There is no game yet.";
  tell(error.message);
}
