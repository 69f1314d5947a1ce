// A form for any game's options, made from their present values.

import { html, sentence } from "./common.js";

const isTable = (value) => value?.constructor === Object;

/** Return a field for each of `options`, with its line of `notes`. `change` gets an option's name and its new value. */
export const fields = (options, change, notes = {}) =>
  Object.entries(options).flatMap(([name, value]) => [
    field(name, value, (changed) => change(name, changed)),
    ...(notes[name] ? [html("p", { class: "note" }, sentence(notes[name]))] : []),
  ]);

function field(name, value, change) {
  const label = name.replaceAll("_", " ");
  if (isTable(value)) {
    const inner = fields(value, (key, changed) => change((value = { ...value, [key]: changed })));
    return html("fieldset", {}, html("legend", {}, label), ...inner);
  }
  const type = { boolean: "checkbox", number: "number" }[typeof value] ?? "text";
  const input = Object.assign(html("input", { type, name, step: "any" }), { checked: value === true });
  if (type !== "checkbox") input.value = JSON.stringify(value);
  input.oninput = () => change(type === "checkbox" ? input.checked : parse(input.value, Array.isArray(value)));
  return html("label", {}, label, input);
}

/** Read JSON. A list needs no brackets, and spaces do for its commas. */
function parse(text, isList) {
  try {
    return JSON.parse(isList && !text.includes("[") ? `[${text.match(/[^\s,]+/g) ?? ""}]` : text);
  } catch {
    return text; // The server says what is wrong with it.
  }
}
