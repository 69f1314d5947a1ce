// The analysis: steps through a game, with the server's judgement of each move.

import * as board from "./board.js";
import { drawChart } from "./chart.js";
import { $, command, emblem, html, percent, player, points, ranked, sentence, tell } from "./common.js";

const WORST = 5;

let state = null;
let analysis = null; // Without one, the game can still be stepped through.
let cursor = 0;

export const isOpen = () => state !== null;

export function close() {
  state = null;
}

export async function open(table) {
  [state, analysis] = [table, null];
  $("cursor").max = state.log.length;
  $("source").textContent = "Analysing… The first time, this may have to solve the game.";
  const seats = state.seats.map(({ label }, seat) => new Option(`${label} (seat ${seat})`, seat));
  $("whose").replaceChildren(new Option("everybody", ""), ...seats);
  showVerdict();
  goTo(state.log.length);
  const found = await command(table, "analysis").catch((error) => error);
  if (state !== table) return;
  if (found instanceof Error) {
    $("source").textContent = sentence(`there is no analysis: ${found.message}`);
    return;
  }
  analysis = found;
  $("source").textContent = analysis.source;
  showVerdict();
  goTo(analysis.mistakes[0] ?? cursor);
}

export const step = (by) => goTo(cursor + by);

async function goTo(wanted) {
  const [table, number] = [state, Math.min(Math.max(wanted, 0), state.log.length)];
  $("cursor").value = cursor = number;
  showMoment();
  try {
    const view = number === table.log.length ? table.board : await command(table, "board", { number });
    if (state === table && cursor === number) board.show(view);
  } catch (error) {
    if (state === table) tell(error.message);
  }
}

function worst() {
  const made = analysis.mistakes.map((number) => analysis.decisions[number]);
  return made.filter(({ seat }) => ["", String(seat)].includes($("whose").value)).slice(0, WORST);
}

function showVerdict() {
  for (const part of [$("kind"), $("chart"), ...document.querySelectorAll(".judged")]) part.hidden = !analysis;
  if (!analysis) return;
  $("kind").textContent = analysis.exact ? "exact" : "estimated";
  const { start, luck, skill, result, lost } = analysis;
  const heads = ["Player", "Start", "Luck", "Skill", analysis.finished ? "Result" : "Now", "Own mistakes"];
  const signed = (value) => html("td", { class: { "+": "gain", "−": "loss" }[points(value)[0]] ?? "" }, points(value));
  const rows = state.seats.map((_, seat) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, player(state, seat)),
      html("td", {}, percent(start[seat])),
      signed(luck[seat]),
      signed(skill[seat]),
      html("td", {}, html("b", {}, percent(result[seat]))),
      html("td", { class: "muted" }, points(-lost[seat])),
    ),
  );
  $("split").replaceChildren(html("tr", {}, ...heads.map((head) => html("th", { scope: "col" }, head))), ...rows);

  const items = worst().map(({ number, seat, loss }) => {
    const button = html(
      "button",
      { "data-number": number },
      html("span", { class: "count" }, number),
      emblem(seat),
      html("span", { class: "grow" }, state.log[number].name),
      html("span", { class: "number loss" }, points(-loss)),
    );
    button.onclick = () => {
      goTo(number);
      $("board").scrollIntoView({ block: "nearest" });
    };
    return html("li", {}, button);
  });
  $("mistakes").replaceChildren(...(items.length ? items : [html("li", { class: "muted" }, "None.")]));
}

function showMoment() {
  const move = state.log[cursor];
  const chances = analysis?.chances;
  $("earlier").disabled = cursor === 0;
  $("later").disabled = !move;
  $("moment").replaceChildren(...(move ? [`Move ${cursor}`, player(state, move.seat)] : ["The last position"]));
  const legend = state.seats.map((_, seat) =>
    html("li", {}, player(state, seat), html("b", {}, chances ? percent(chances[cursor][seat]) : "")),
  );
  $("legend").replaceChildren(...legend);
  $("ranking").replaceChildren(...describe(move));
  const played = $("ranking").querySelector(".played");
  $("ranking").scrollTop = played ? played.offsetTop + played.offsetHeight - $("ranking").clientHeight : 0;
  if (!analysis) return;
  drawChart($("chart"), chances, cursor, worst(), goTo);
  for (const button of $("mistakes").querySelectorAll("button"))
    button.classList.toggle("played", Number(button.dataset.number) === cursor);
}

function describe(move) {
  const decision = analysis?.decisions[cursor];
  if (!move) return [html("li", {}, state.ending ?? "The game goes on from here.")];
  if (decision)
    return decision.ranking.map((choice) => {
      const [name, ...numbers] = ranked(choice, decision.ranking);
      if (choice.action === decision.action) name.append(" ", html("small", {}, "played"));
      return html("li", { class: choice.action === decision.action ? "played" : "" }, name, ...numbers);
    });
  const what = html("li", { class: "played" }, move.chance ? `chance: ${move.name}` : move.name);
  if (!analysis) return [what];
  const swings = analysis.chances[cursor].map((before, seat) => {
    const swing = html("span", { class: "number" }, points(analysis.chances[cursor + 1][seat] - before));
    return html("li", {}, html("span", { class: "grow" }, player(state, seat)), swing);
  });
  return [what, ...swings];
}

$("cursor").oninput = () => goTo(Number($("cursor").value));
$("earlier").onclick = () => step(-1);
$("later").onclick = () => step(1);
$("whose").onchange = () => {
  showVerdict();
  goTo(worst()[0]?.number ?? cursor);
};
addEventListener("resize", () => isOpen() && showMoment());
