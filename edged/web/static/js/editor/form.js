// Every setting of the selected rule. A key that has its default is left out of the draft.

import { chip, chipGroup, field, select, textInput } from "../controls.js";
import { html } from "../dom.js";
import { icon } from "../icons.js";
import { named, state } from "../state.js";
import { drawnType, isLine, ruleType, startingKeys } from "../types.js";
import { capital } from "../words.js";
import { scheduleFields } from "./schedule.js";

/** What a rule had as each of its earlier types. As a symbol, it is never saved. */
const EARLIER = Symbol();
const OWN_TITLES = { dead_band: "Dead band, in heights", grace: "Grace, in seconds" };
const SIZES = {
  min_height: "Least height",
  max_height: "Greatest height",
  min_width: "Least width",
  max_width: "Greatest width",
};
const CHOICES = {
  alarm: ["What it does", [true, "Alarm"], [false, "Only count"]],
  moving: ["Objects that", [true, "Move"], [false, "Stand still"], ["any", "Move or stand"]],
  anchor: ["An object is at its", ["feet", "Feet"], ["centre", "Centre"]],
  on_motion: ["Unrecognised objects", [false, "Go by the labels"], [true, "Always count"]],
  if_no_attribute: ["If there is no result", ["ignore", "No alarm"], ["alarm", "Alarm"]],
};
const openSections = new Set();

export function ruleForm(draft) {
  const shape = draft.selected;
  const swap = () => draft.change({ points: [...draft.selected.points].reverse() });
  return [
    html("p.faint", drawnType(shape.type).about),
    ruleType(shape.type) && settings(draft, shape, ruleType(shape.type)),
    html(
      "div.actions",
      isLine(shape.type) && html("button", { onclick: swap }, icon("swap"), "Swap in and out"),
      html("button.danger", { onclick: () => draft.remove() }, icon("trash"), "Delete"),
    ),
  ];
}

function settings(draft, shape, own) {
  const defaults = { ...own.common, ...own.defaults };
  const text = (key, title, read = numberOrText) =>
    field(
      title,
      typed(key, shape[key], defaults[key], (value) =>
        draft.change({ [key]: value && read(value) }, key),
      ),
    );
  function choice(key, [title, ...options] = CHOICES[key]) {
    const store = (value) => draft.change({ [key]: value === defaults[key] ? undefined : value });
    return field(title, select(options, shape[key] ?? defaults[key], store, { name: key }));
  }
  function ownField({ key, title, choices }) {
    const options = Object.entries(choices);
    if (options.length) return choice(key, [title, ...options]);
    return key === own.per_label && tableOf(shape) ? perLabel(draft, key, title) : text(key, title);
  }
  const types = Object.entries(state.site.rule_types)
    .filter(([, other]) => other.shape === own.shape)
    .map(([type, { title }]) => [type, title]);
  const retype = (type) => draft.reshape(retyped(draft.selected, type));
  const rest = Object.keys(own.defaults).filter((key) => !own.fields.some((f) => f.key === key));
  const attributes = attributeChips(draft, shape.attributes ?? {});
  return [
    html(
      "div.fields",
      text("name", "Name", String),
      types.length > 1 && field("Type", select(types, shape.type, retype, { name: "type" })),
      own.fields.map(ownField),
      choice("alarm"),
    ),
    labelChips(draft, shape),
    own.per_label && perLabelSwitch(draft, shape, own.per_label),
    scheduleFields(draft),
    attributes.length > 0 &&
      section(
        "Attributes",
        attributes,
        html("div.fields", text("attribute_wait", "Wait, in seconds"), choice("if_no_attribute")),
      ),
    section(
      "Size and movement",
      html("p.faint", "Sizes are fractions of the picture, from 0 to 1."),
      html(
        "div.fields",
        Object.entries(SIZES).map(([key, title]) => text(key, title)),
        choice("moving"),
        choice("on_motion"),
      ),
    ),
    section(
      "Fine tuning",
      html(
        "div.fields",
        text("cooldown", "Cooldown, in seconds"),
        text("min_score", "Least score, 0 to 1"),
        shape.points && choice("anchor"),
        rest.map((key) => text(key, OWN_TITLES[key] ?? capital(key.replaceAll("_", " ")))),
      ),
    ),
  ];
}

// Text that is no number goes to the server as it is: it knows "5m", and words its refusals.
const numberOrText = (text) => (Number.isNaN(Number(text)) ? text : Number(text));

const typed = (name, value, placeholder, store) =>
  textInput({
    name,
    value,
    placeholder,
    oninput: ({ target }) => store(target.value.trim() || undefined),
  });

const section = (title, ...content) =>
  html(
    "details",
    {
      open: openSections.has(title),
      ontoggle: ({ target }) => openSections[target.open ? "add" : "delete"](title),
    },
    html("summary", title),
    html("div.stack", content),
  );

/** The rule's value for each label, if it has one for each. */
function tableOf(shape) {
  const value = shape[ruleType(shape.type).per_label];
  return typeof value === "object" ? value : null;
}

const labelsOf = (shape) => shape.labels ?? Object.keys(tableOf(shape) ?? {});

/** The table for these labels. A new one gets the first value, which also stands for none. */
function tableFor(labels, table) {
  const [first] = Object.values(table);
  const entries = labels.map((label) => [label, named(table, label) ?? first]);
  return labels.length ? Object.fromEntries(entries) : first;
}

/** The changes that give a rule these labels, with a table's keys in step. */
function labelled(shape, labels) {
  const table = tableOf(shape);
  const listed = labels.length && (shape.labels || !table) ? labels : undefined;
  const key = ruleType(shape.type).per_label;
  return { labels: listed, ...(table && { [key]: tableFor(labels, table) }) };
}

/** The changes that give a rule another type. A key stays if both have it, with one default. */
function retyped(shape, type) {
  const [from, to] = [ruleType(shape.type).defaults, ruleType(type).defaults];
  const differing = (keys, other) => Object.keys(keys).filter((key) => keys[key] !== other[key]);
  const earlier = shape[EARLIER]?.[type] ?? { type, ...startingKeys(type) };
  return {
    ...Object.fromEntries(differing(from, to).map((key) => [key, undefined])),
    ...Object.fromEntries(differing(to, from).map((key) => [key, earlier[key]])),
    ...labelled(earlier, labelsOf(shape)),
    [EARLIER]: { ...shape[EARLIER], [shape.type]: shape },
    type,
  };
}

const perLabel = (draft, key, title) =>
  Object.entries(tableOf(draft.selected)).map(([label, value]) => {
    const store = (text) =>
      draft.change(
        { [key]: { ...draft.selected[key], [label]: text ? numberOrText(text) : "" } },
        `${key} ${label}`,
      );
    return field(`${title}: ${label}`, typed(`${key} ${label}`, value, null, store));
  });

function perLabelSwitch(draft, shape, key) {
  function onchange({ target }) {
    const now = draft.selected;
    const [labels, table] = [labelsOf(now), tableOf(now) ?? { "": now[key] ?? "" }];
    draft.reshape({ labels, [key]: tableFor(target.checked ? labels : [], table) });
  }
  const attributes = { name: "per label", checked: Boolean(tableOf(shape)), onchange };
  return labelsOf(shape).length > 0 && html("div.chips", chip("A time for each label", attributes));
}

function labelChips(draft, shape) {
  const store = (labels) => draft.reshape(labelled(draft.selected, labels));
  function addTyped({ target }) {
    const label = target.value.trim().toLowerCase();
    target.value = "";
    if (label) store([...new Set([...labelsOf(draft.selected), label])]);
  }
  const other = textInput({
    name: "another label",
    class: "other",
    placeholder: "another…",
    "aria-label": "Another label",
    onchange: addTyped,
  });
  return chipGroup("Labels (none means all)", state.site.labels, labelsOf(shape), store, other);
}

/** A classifier may have a hundred answers, so only the chosen ones are chips. */
const attributeChips = (draft, wanted) =>
  Object.entries(state.site.attributes).map(([name, answers]) => {
    const chosen = named(wanted, name) ?? [];
    function store(values) {
      const all = Object.entries({ ...wanted, [name]: values }).filter(([, each]) => each.length);
      draft.reshape({ attributes: all.length ? Object.fromEntries(all) : undefined });
    }
    const others = answers.filter((answer) => !chosen.includes(answer)).sort();
    const add = select(
      [["", "add…"], ...others.map((answer) => [answer, answer])],
      "",
      (answer) => store([...chosen, answer]),
      { name: `add ${name}`, class: "other", "aria-label": `Add a ${name}` },
    );
    return chipGroup(`${capital(name)} (none means any)`, [], chosen, store, add);
  });
