// Past events: filters, counts per hour, and the list.

import { get } from "../api.js";
import { fill, html, refill } from "../dom.js";
import { revise } from "../routes.js";
import { toast } from "../shell/toast.js";
import { listen, state } from "../state.js";
import { capital, joined } from "../words.js";
import { dayOf, fromWall, inZone, isForeign, offsetAt } from "../zone.js";
import { HOUR, hourChart } from "./chart.js";
import { Feed } from "./feed.js";
import { findEvent, openEvent } from "./viewer.js";

const PAGE_SIZE = 40;
const FILTERS = ["camera", "rule", "label", "type"];
const FULL_DATE = { weekday: "long", day: "numeric", month: "long", year: "numeric" };
const MINUTE = { hour: "numeric", minute: "2-digit" };
const NO_HISTORY = "The config turns the history off, so events show here only as they happen.";

export function eventsView(parameters, signal) {
  const results = html("div.stack");
  let leaving = new AbortController();
  signal.addEventListener("abort", () => leaving.abort());

  function choose(changes) {
    const { id } = parameters;
    revise("events", parameters, { ...changes, id: null });
    leaving.abort();
    leaving = new AbortController();
    fill(results, drawResults({ ...parameters, id }, choose, leaving.signal));
  }

  choose({});
  const onchange = ({ target }) => choose({ day: target.value, hour: null });
  return html(
    "div.stack",
    html(
      "div.heading",
      html("h1", "Events"),
      html(
        "div.filters",
        selects(parameters, choose, signal),
        html("input", { type: "date", value: parameters.day, "aria-label": "Day", onchange }),
      ),
    ),
    !state.site.history && html("p.notice", NO_HISTORY),
    results,
  );
}

function selects(parameters, choose, signal) {
  const elements = FILTERS.map((key) =>
    html("select", {
      "aria-label": capital(key),
      onchange: ({ target }) => choose({ [key]: target.value }),
    }),
  );

  function draw(choices) {
    FILTERS.forEach((key, index) => {
      const values = [...new Set([...(choices[key] ?? []), parameters[key]])].filter(Boolean);
      refill(elements[index], values, () => [
        html("option", { value: "" }, `All ${key}s`),
        values.map((value) =>
          html("option", { value, selected: value === parameters[key] }, value),
        ),
      ]);
    });
  }

  const load = () => get("events/choices").then(draw, () => {});
  const isListed = (value, select) =>
    !value || [...select.options].some((option) => option.value === value);
  let outdated = false;
  listen(
    "event",
    signal,
    (event) => (outdated ||= !FILTERS.every((key, index) => isListed(event[key], elements[index]))),
  );
  listen("history", signal, () => outdated && load().then(() => (outdated = false)));
  draw({});
  load();
  return elements;
}

function drawResults(parameters, choose, signal) {
  const filter = Object.fromEntries(FILTERS.map((key) => [key, parameters[key]]));
  const hour = Number(parameters.hour) || null;
  const day = daySpan(hour && hour < lastDay().since ? dayOf(hour * 1000) : parameters.day);
  const fixed = day ?? (hour && lastDay()); // or a chosen hour would slide off the chart
  const older = html(
    "button.older",
    { hidden: true, onclick: () => feed.loadOlder() },
    "Show older",
  );
  const span = hour ? { since: hour, until: hour + HOUR } : day;
  const feed = new Feed(
    { ...filter, ...span },
    PAGE_SIZE,
    signal,
    () => (older.hidden = !feed.hasMore),
  );
  const chart = {
    filter,
    span: () => fixed ?? lastDay(),
    title: joined(
      span ? inZone(span.since * 1000, FULL_DATE) : "Last 24 hours",
      hour && [hour, hour + HOUR].map((time) => inZone(time * 1000, MINUTE)).join(" to "),
      isForeign(day ? day.since * 1000 : Date.now()) && state.site.timezone,
    ),
    chosen: hour,
    onchoose: (start) => choose({ hour: start }),
  };
  if (parameters.id)
    findEvent(parameters.id).then((entry) => signal.aborted || openEvent(entry, feed), toast);
  return [
    state.site.history && hourChart(chart, signal),
    state.site.history && !span && html("h2", "All stored events"),
    html("div.gallery", feed.element, feed.note),
    older,
  ];
}

function daySpan(day) {
  const midnight = Date.parse(`${day}T00:00Z`);
  if (!midnight) return null;
  return { since: fromWall(midnight) / 1000, until: fromWall(midnight + 24 * HOUR * 1000) / 1000 };
}

function lastDay() {
  const offset = offsetAt(Date.now()) / 1000;
  const until = (Math.floor((Date.now() / 1000 + offset) / HOUR) + 1) * HOUR - offset;
  return { since: until - 24 * HOUR, until };
}
