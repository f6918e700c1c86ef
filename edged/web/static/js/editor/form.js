// The selected rule's name, labels and main options. Its other keys pass through untouched.

import { html } from "../dom.js";
import { icon } from "../icons.js";
import { state } from "../state.js";
import { drawnType, isLine, ruleType, startingKeys } from "../types.js";

const COMMON_KEYS = ["name", "type", "points", "labels", "cooldown", "anchor", "min_score"];

export function ruleForm(draft) {
  const shape = draft.selected;
  const kept = Object.keys(shape).filter(
    (key) => shape[key] !== undefined && !isEditable(shape, key),
  );
  const swap = () => draft.change({ points: [...draft.selected.points].reverse() });
  return [
    html("p.faint", drawnType(shape.type).about),
    shape.type !== "mask" && fields(draft, shape),
    kept.length > 0 &&
      html("p.faint", "Kept as the file has them: ", html("code", kept.join(", "))),
    html(
      "div.actions",
      isLine(shape.type) && html("button", { onclick: swap }, icon("swap"), "Swap in and out"),
      html("button.danger", { onclick: () => draft.remove() }, icon("trash"), "Delete"),
    ),
  ];
}

/** A key may hold a table by label, which one field cannot show. */
const ownFields = (shape) =>
  drawnType(shape.type).fields.filter(({ key }) => typeof shape[key] !== "object");

const isEditable = (shape, key) =>
  COMMON_KEYS.includes(key) || ownFields(shape).some((field) => field.key === key);

/** The changes that give a rule another type. A key stays if both have it, with one default. */
function retyped(shape, type) {
  const foreign = Object.entries(ruleType(shape.type).defaults).filter(
    ([key, value]) => ruleType(type).defaults[key] !== value,
  );
  return {
    ...Object.fromEntries(foreign.map(([key]) => [key, undefined])),
    ...startingKeys(type),
    type,
  };
}

function fields(draft, shape) {
  const own = ruleType(shape.type);
  const field = (title, control) => html("label.field", title, control);

  // Text that is no number goes to the server as it is: it knows "5m", and words its refusals.
  function text(
    key,
    placeholder,
    read = (typed) => (Number.isNaN(Number(typed)) ? typed : Number(typed)),
  ) {
    const oninput = ({ target }) =>
      draft.change({ [key]: target.value.trim() ? read(target.value.trim()) : undefined }, key);
    return html("input", {
      name: key,
      value: shape[key],
      placeholder,
      autocomplete: "off",
      autocapitalize: "off",
      oninput,
    });
  }

  /** The first option is the default, which the file need not hold. */
  function choice(
    key,
    options,
    changes = (value) => ({ [key]: value === options[0][0] ? undefined : value }),
  ) {
    return html(
      "select",
      { name: key, onchange: ({ target }) => draft.change(changes(target.value)) },
      options.map(([value, title]) =>
        html("option", { value, selected: value === shape[key] }, title),
      ),
    );
  }

  function ownField({ key, title, choices }) {
    const options = Object.entries(choices);
    return field(title, options.length ? choice(key, options) : text(key, own.defaults[key]));
  }

  const types = Object.entries(state.site.rule_types)
    .filter(([, other]) => other.shape === own.shape)
    .map(([type, { title }]) => [type, title]);
  return [
    html(
      "div.fields",
      field("Name", text("name", "", String)),
      types.length > 1 &&
        field(
          "Type",
          choice("type", types, (type) => retyped(draft.selected, type)),
        ),
      ownFields(shape).map(ownField),
      field("Cooldown, in seconds", text("cooldown", "0")),
      field("Least score, 0 to 1", text("min_score", "0")),
      shape.points &&
        field(
          "An object is at its",
          choice("anchor", [
            ["feet", "Feet"],
            ["centre", "Centre"],
          ]),
        ),
    ),
    labelChips(draft, shape.labels ?? []),
  ];
}

function labelChips(draft, chosen) {
  function store() {
    const labels = [...group.querySelectorAll(":checked")].map((box) => box.value);
    draft.change({ labels: labels.length ? labels : undefined });
  }

  const chip = (label, checked) =>
    html(
      "label.chip",
      html("input", { type: "checkbox", value: label, checked, onchange: store }),
      label,
    );

  function addTyped({ target }) {
    const label = target.value.trim().toLowerCase();
    const known = [...group.querySelectorAll("[type=checkbox]")].find((box) => box.value === label);
    if (known) known.checked = true;
    else if (label) target.before(chip(label, true));
    target.value = "";
    store();
  }

  const group = html(
    "div.chips",
    [...new Set([...state.site.labels, ...chosen])].map((label) =>
      chip(label, chosen.includes(label)),
    ),
    html("input.other", {
      placeholder: "another…",
      "aria-label": "Another label",
      autocapitalize: "off",
      onchange: addTyped,
    }),
  );
  return html("fieldset.field", html("legend", "Labels (none means all)"), group);
}
