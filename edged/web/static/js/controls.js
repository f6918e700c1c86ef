// Labelled fields, selects and chips, as every form has them.

import { fill, html } from "./dom.js";
import { capital } from "./words.js";

export const field = (title, control, hint) =>
  html("div.field", html("label", title, control), hint && html("small", hint));

export const textInput = (attributes) =>
  html("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** `options` are pairs of a value, of any type, and its title. */
export const select = (options, chosen, onchoose, attributes = {}) =>
  html(
    "select",
    { ...attributes, onchange: ({ target }) => onchoose(options[target.selectedIndex][0]) },
    options.map(([value, title]) =>
      html("option", { value: String(value), selected: value === chosen }, title),
    ),
  );

export const chip = (title, attributes) =>
  html("label.chip", html("input", { type: "checkbox", ...attributes }), title);

export const ticked = (group) =>
  [...group.querySelectorAll("input:checked")].map((box) => box.value);

/** A chip for each value, and for each chosen one that is not among them. */
export function chipGroup(legend, values, chosen, onchoose, ...extras) {
  const chips = [...new Set([...values, ...chosen])].map((value) =>
    chip(value, {
      name: `${legend} ${value}`,
      value,
      checked: chosen.includes(value),
      onchange: () => onchoose(ticked(group)),
    }),
  );
  const group = html("fieldset.field", html("legend", legend), html("div.chips", chips, extras));
  return group;
}

/** A form whose button waits while `submit` runs, and that shows a refusal beneath its fields. */
export function form(submit, button, ...content) {
  const complaint = html("p.complaint", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    fill(complaint);
    button.disabled = true;
    try {
      await submit();
    } catch (refusal) {
      fill(complaint, capital(refusal.message));
    }
    button.disabled = false;
  }
  return html("form.form", { onsubmit }, content, complaint, html("div.actions", button));
}
