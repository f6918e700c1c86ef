// Crossings and peak occupancy for a day, a week or a month. The bars lie flat, to fit a phone.

import { get, query } from "./api.js";
import { select } from "./controls.js";
import { fill, html, refill } from "./dom.js";
import { icon } from "./icons.js";
import { revise } from "./routes.js";
import { every, named, state } from "./state.js";
import { capital, joined, number } from "./words.js";
import { dayOf, fromWall, inZone } from "./zone.js";

const REFRESH_MS = 30_000;
const WELL_WATCHED = 0.98;
const DATE = { day: "numeric", month: "long", year: "numeric" };
const DAYS = { weekday: "short", day: "numeric" };
/** `start(year, month, day, weekday, by)` is the first day of the period `by` steps on. */
const PERIODS = {
  day: {
    by: "hour",
    row: { hour: "numeric", minute: "2-digit" },
    start: (year, month, day, _, by) => [year, month, day + by],
    title: (since) => inZone(since, { weekday: "long", ...DATE }),
  },
  week: {
    by: "day",
    row: DAYS,
    start: (year, month, day, weekday, by) => [year, month, day - ((weekday + 6) % 7) + 7 * by],
    title: (since) => `Week from ${inZone(since, DATE)}`,
  },
  month: {
    by: "day",
    row: DAYS,
    start: (year, month, _, __, by) => [year, month + by, 1],
    title: (since) => inZone(since, { month: "long", year: "numeric" }),
  },
};

export function countsView(parameters, signal) {
  const [title, cards, labels] = [html("p.faint"), html("div.counts"), html("div.choice")];
  const csv = html("a.button", { download: "counts.csv" }, icon("download"), "CSV");
  const onchange = ({ target }) => choose({ day: target.value });
  const day = html("input", { type: "date", "aria-label": "Day", onchange });
  const period = () => named(PERIODS, parameters.period) ?? PERIODS.day;
  const date = () => new Date(Date.parse(parameters.day) || Date.parse(dayOf(Date.now())));
  let asked = 0;

  /** As the zone's clocks show it. */
  function startOf(by) {
    const at = date();
    const parts = [at.getUTCFullYear(), at.getUTCMonth(), at.getUTCDate(), at.getUTCDay()];
    return Date.UTC(...period().start(...parts, by));
  }

  function choose(changes) {
    revise("counts", parameters, changes);
    if (document.activeElement !== day) day.valueAsDate = date();
    load();
  }

  async function load() {
    const [turn, { camera, label }] = [++asked, parameters];
    const [since, until] = [0, 1].map((by) => fromWall(startOf(by)) / 1000);
    const filter = { since, until, by: period().by, camera, label };
    title.textContent = period().title(since * 1000);
    csv.href = `api/counts?${query({ ...filter, format: "csv" })}`;
    const answer = await get("counts", filter).catch((refusal) => refusal);
    if (turn !== asked) return;
    if (!answer.counts)
      return fill(cards, html("p.empty", icon("warning"), capital(answer.message)));
    const known = [...state.site.labels, ...answer.counts.map((row) => row.label), label];
    const names = [...new Set(known)].filter(Boolean);
    refill(labels, names, () => filterBy("label", names));
    const rules = grouped(answer.counts, ({ camera, rule }) => JSON.stringify([camera, rule]));
    fill(
      cards,
      rules.map((rows) => card(rows, period().row)),
      !rules.length &&
        html("p.empty", icon("bars"), "No counts for this time. Lines and zones are counted."),
    );
  }

  const filterBy = (key, names) =>
    select(
      [["", `All ${key}s`], ...names.map((name) => [name, name])],
      parameters[key],
      (name) => choose({ [key]: name }),
      { "aria-label": capital(key) },
    );
  const step = (by, label, symbol) => {
    const onclick = () => choose({ day: new Date(startOf(by)).toISOString().slice(0, 10) });
    return html("button", { "aria-label": label, onclick }, icon(symbol));
  };
  const periods = Object.keys(PERIODS).map((name) => [name, capital(name)]);
  every(REFRESH_MS, signal, load);
  choose({});
  return html(
    "div.stack",
    html(
      "div.heading",
      html("div", html("h1", "Counts"), title),
      html(
        "div.filters",
        filterBy(
          "camera",
          state.site.cameras.map(({ name }) => name),
        ),
        labels,
        select(periods, parameters.period, (period) => choose({ period }), {
          "aria-label": "Period",
        }),
        csv,
        html("div.stepper", step(-1, "Earlier", "back"), day, step(1, "Later", "next")),
      ),
    ),
    cards,
  );
}

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return [...groups.values()];
}

/** One rule's rows, with its labels added up. */
function card(rows, format) {
  const keys = rows.some((row) => row.peak !== null) ? ["peak"] : ["in", "out"];
  const total = (some, key) =>
    some.reduce((sum, row) => (key === "peak" ? Math.max(sum, row[key]) : sum + row[key]), 0);
  const periods = grouped(rows, (row) => row.start);
  const most = Math.max(1, ...periods.flatMap((some) => keys.map((key) => total(some, key))));
  const bar = (some, key) =>
    html(
      "td",
      { "data-key": key, style: { "--share": total(some, key) / most } },
      html("span", number(total(some, key))),
    );
  function line(some) {
    const [{ start, watched }] = some;
    const partly =
      watched === null ? "alarms only" : `${Math.max(1, Math.round(watched * 100))}% watched`;
    return html(
      "tr",
      html(
        "th",
        { scope: "row" },
        inZone(start, format),
        watched !== 0 && watched < WELL_WATCHED && html("small", partly),
      ),
      watched === 0
        ? html("td.unwatched", { colspan: keys.length }, "not watched")
        : keys.map((key) => bar(some, key)),
    );
  }
  const isWatched = rows.some((row) => row.watched !== 0);
  const head = (key) =>
    html(
      "th",
      { scope: "col" },
      capital(key),
      isWatched && html("b", ` ${number(total(rows, key))}`),
    );
  return html(
    "section.card",
    html("header", html("h2", joined(rows[0].camera, rows[0].rule))),
    html(
      "table",
      html("thead", html("tr", html("td"), keys.map(head))),
      html("tbody", periods.map(line)),
    ),
  );
}
