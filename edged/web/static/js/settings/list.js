// What the lists of cameras and destinations have in common: adding, changing and removing.

import { call, get } from "../api.js";
import { html } from "../dom.js";
import { icon } from "../icons.js";
import { openDialog } from "../shell/dialog.js";
import { toast } from "../shell/toast.js";
import { update } from "../state.js";
import { restartNote } from "../words.js";

export async function change(method, path, body) {
  const { needs_restart } = await call(method, path, body);
  toast(`Saved. ${restartNote(needs_restart)}`);
  update("site", await get("site"));
}

/** The form's answers would otherwise change the entry that has that name. */
export function newName({ value }, entries) {
  const name = value.trim();
  if (/^\.*$/.test(name)) throw new Error("give it a name");
  if (entries.some((each) => each.name === name)) throw new Error(`there is already a ${name}`);
  return name;
}

/** `formOf(entry, done)` gives the form for an entry, or for a new one if that is null. */
function edit(title, entry, formOf) {
  const { dialog } = openDialog(
    ".setting",
    title,
    formOf(entry, () => dialog.close()),
  );
}

export const listCard = (title, noun, formOf, list) =>
  html(
    "section.card",
    html(
      "header",
      html("h2", title),
      html(
        "button",
        { onclick: () => edit(`Add a ${noun}`, null, formOf) },
        icon("plus"),
        `Add a ${noun}`,
      ),
    ),
    list,
  );

export function listRow(entry, path, formOf, details, ...buttons) {
  const { name } = entry;
  const remove = () => confirm(`Remove ${name}?`) && change("DELETE", path).catch(toast);
  return html(
    "li",
    html("div", html("b", name), details),
    html(
      "div.actions",
      buttons,
      html(
        "button",
        { onclick: () => edit(name, entry, formOf), "aria-label": `Change ${name}` },
        "Change",
      ),
      html("button.danger", { onclick: remove, "aria-label": `Remove ${name}` }, icon("trash")),
    ),
  );
}
