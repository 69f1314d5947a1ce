// The dialog that begins a new game.

import { $, ask, emblem, html, menu, sentence } from "./common.js";

const lineup = () => [...$("lineup").querySelectorAll("select")].map((select) => select.value);

function offer(select, values, wanted) {
  select.replaceChildren(...values.map((value) => new Option(value, value, false, value === wanted)));
  return select;
}

/** Offer the chosen game's numbers of players, and keep of `labels` what fits. */
function arrange(labels, count) {
  const counts = menu.games.filter((game) => game.name === $("game").value).map((game) => game.players);
  offer($("count"), counts, count);
  const rows = Array.from({ length: Number($("count").value) }, (_, seat) => {
    const select = offer(html("select", { "aria-label": `Seat ${seat}` }), menu.players, labels[seat] ?? labels.at(-1));
    return html("label", {}, html("span", { class: "player" }, emblem(seat), `Seat ${seat}`), select);
  });
  $("lineup").replaceChildren(...rows);
  $("setup-error").hidden = true;
}

/** Open the dialog with the game and seats of `state`, if any. `begin` gets the new table. */
export function open(state, begin) {
  const labels = state && !state.replay ? state.seats.map((seat) => seat.label) : menu.seats;
  offer($("game"), [...new Set(menu.games.map((game) => game.name))], state?.game);
  arrange(labels, labels.length);
  $("form").onsubmit = async (event) => {
    event.preventDefault();
    Object.assign($("start"), { disabled: true, textContent: "Starting…" });
    try {
      const table = await ask("tables", { game: $("game").value, seats: lineup() });
      if (!$("setup").open) return;
      $("setup").close();
      begin(table);
    } catch (error) {
      Object.assign($("setup-error"), { hidden: false, textContent: sentence(error.message) });
    } finally {
      Object.assign($("start"), { disabled: false, textContent: "Start" });
    }
  };
  $("setup").showModal();
}

$("game").onchange = $("count").onchange = () => arrange(lineup(), Number($("count").value));
$("cancel").onclick = () => $("setup").close();
