// When the selected rule is armed: weekly periods, and dates that have hours of their own.

import { chip, chipGroup, field, select, textInput } from "../controls.js";
import { html } from "../dom.js";
import { icon } from "../icons.js";
import { link } from "../routes.js";
import { state } from "../state.js";
import { dayOf } from "../zone.js";

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const NIGHT = { days: [], hours: "22:00-06:00" };
const ALL_DAY = { days: [], hours: "00:00-24:00" };
const KINDS = [
  ["", "Time"],
  ["sunset", "Sunset"],
  ["sunrise", "Sunrise"],
];
/** One end of the hours, as the server writes it. */
const END = /(sunset|sunrise)(?:([+-]\d+)m)?|\d\d:\d\d/g;

export function scheduleFields(draft) {
  const { schedule } = draft.selected;
  const onchange = ({ target }) =>
    draft.reshape({ schedule: target.checked ? { weekly: [NIGHT] } : undefined });
  const attributes = { name: "schedule", checked: Boolean(schedule), onchange };
  const lacksSun = !state.site.location && /sun(set|rise)/.test(JSON.stringify(schedule));
  return [
    html("div.chips", chip("Only at certain times", attributes)),
    schedule && [
      periods(draft, "weekly", [ALL_DAY], NIGHT, "Add hours", weeklyFields),
      periods(draft, "exceptions", [], { date: dayOf(Date.now()), hours: [] }, "Add a date", dated),
    ],
    lacksSun &&
      html(
        "p.notice",
        { "data-tone": "warn" },
        "Sunset and sunrise need the site's location. Enter it in ",
        html("a.more", { href: link("settings") }, "Settings"),
        "; your changes here are kept.",
      ),
  ];
}

/** `fields(item, store, name)` gives one item's controls; `store(changes, reshapes)` changes it. */
function periods(draft, key, byDefault, fresh, addTitle, fields) {
  const items = () => draft.selected.schedule[key] ?? byDefault;
  const having = (list) => ({ schedule: { ...draft.selected.schedule, [key]: list } });
  function period(item, index) {
    const name = `${key} ${index}`;
    function store(changes, reshapes = false) {
      const list = items().map((each, at) => (at === index ? { ...each, ...changes } : each));
      if (reshapes) draft.reshape(having(list));
      else draft.change(having(list), name);
    }
    const remove = () => draft.reshape(having(items().filter((_, at) => at !== index)));
    return html(
      "div.period",
      fields(item, store, name),
      html("button.quiet", { onclick: remove, "aria-label": "Remove this time" }, icon("close")),
    );
  }
  const add = () => draft.reshape(having([...items(), fresh]));
  return [
    items().map(period),
    html("div.actions", html("button", { name: key, onclick: add }, icon("plus"), addTitle)),
  ];
}

function weeklyFields({ days, hours }, store, name) {
  const ends = [...hours.matchAll(END)].map(([text, sun = "", minutes = ""]) => ({
    sun,
    minutes,
    clock: sun ? "" : text.replace("24:", "00:"),
  }));
  function written({ sun, minutes, clock }, index) {
    if (sun) return Number(minutes) ? `${sun}${minutes > 0 ? "+" : ""}${Number(minutes)}m` : sun;
    return clock && clock !== "00:00" ? clock : ["00:00", "24:00"][index];
  }
  function endField(title, index) {
    function change(changes, reshapes) {
      Object.assign(ends[index], changes);
      store({ hours: ends.map(written).join(" to ") }, reshapes);
    }
    const { sun, minutes, clock } = ends[index];
    const value = sun
      ? html("input", {
          type: "number",
          value: Number(minutes) || null,
          placeholder: "± minutes",
          "aria-label": `${title}: minutes after ${sun}`,
          oninput: ({ target }) => change({ minutes: target.value }),
        })
      : html("input", {
          type: "time",
          value: clock,
          "aria-label": `${title}: time`,
          oninput: ({ target }) => change({ clock: target.value }),
        });
    const kind = select(KINDS, sun, (sun) => change({ sun }, true), { name: `${name} ${title}` });
    return html("div.end-of-hours", field(title, kind), value);
  }
  return [
    chipGroup("Days (none means all)", DAYS, days, (chosen) => store({ days: chosen })),
    ["From", "To"].map(endField),
  ];
}

const dated = ({ date, hours }, store) => [
  field(
    "On this date",
    html("input", {
      type: "date",
      value: date,
      oninput: ({ target }) => store({ date: target.value }),
    }),
  ),
  field(
    "These hours instead",
    textInput({
      value: hours.join(", "),
      placeholder: "none, or such as 00:00-24:00",
      oninput: ({ target }) => store({ hours: target.value.match(/[^,\s][^,]*/g) ?? [] }),
    }),
  ),
];
