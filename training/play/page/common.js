// What every part of the page uses. Text always goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const percent = (value) => `${(100 * Math.max(value, 0)).toFixed(1)}%`;

/** Write a change of chances in points. A small one gets the digits that it needs. */
export function points(value) {
  const size = Math.abs(100 * value);
  if (size <= 1e-4) return "0.0";
  return (value < 0 ? "−" : "+") + (size < 0.05 ? size.toPrecision(1) : size.toFixed(1));
}

/** Ask the server. A refusal is an Error with its reason and `status`. */
export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post).catch(() => {
    throw new Error("the server does not answer. Is python -m training.play still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "the server failed: its terminal says why" }));
  throw Object.assign(new Error(error), { status: response.status });
}

export const ask = async (path, body) => (await request(path, body)).json();

/** Send a command for a table as it was in `state`. */
export const command = (state, name, fields) =>
  ask(`tables/${state.id}/${name}`, { revision: state.revision, ...fields });

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

/** Say why something did not happen, or with no text stop saying it. */
export function tell(text) {
  $("message").hidden = !text;
  $("message").textContent = text ? sentence(text) : "";
}

export const menu = await ask("menu");

const look = (seat) => menu.emblems[seat % menu.emblems.length];

export const colour = (seat) => look(seat).colour;

export const shape = (seat, attributes) =>
  svg("path", { class: "shape", d: look(seat).outline, fill: colour(seat), ...attributes });

export const emblem = (seat) =>
  svg("svg", { class: "emblem", viewBox: "-17 -17 34 34", role: "img", "aria-label": `seat ${seat}` }, shape(seat, {}));

export const player = (state, seat) =>
  html("span", { class: "player" }, emblem(seat), html("bdi", {}, state.seats[seat].label));

/** Return the cells of one of a ranking's actions: its name, its value, and how far it is behind the best. */
export function ranked(choice, ranking) {
  const behind = choice.value - ranking[0].value;
  return [
    html("span", { class: "grow" }, choice.name),
    html("span", { class: "number" }, percent(choice.value)),
    html("span", { class: "number muted" }, behind > -1e-6 ? "best" : points(behind)),
  ];
}
