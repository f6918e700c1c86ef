// Who was in one camera's view around a chosen time, and why each did or did not raise an alarm.

import { cameraPath, get } from "./api.js";
import { select } from "./controls.js";
import { fill, html, refill } from "./dom.js";
import { icon } from "./icons.js";
import { drawPaths, pathLayer } from "./picture/paths.js";
import { Player } from "./picture/player.js";
import { link, revise } from "./routes.js";
import { every, state } from "./state.js";
import { attributeLabels, capital, clock, duration, joined, moment } from "./words.js";
import { fromWall, wallOf } from "./zone.js";

const SPANS = [
  [600, "10 minutes"],
  [3600, "1 hour"],
  [6 * 3600, "6 hours"],
  [86400, "24 hours"],
];
const REFRESH_MS = 5000;
/** The record of the present lags by a few seconds. */
const LAG_S = 10;
const STATES = {
  watched: "Watched",
  overloaded: "Overloaded, so frames were dropped",
  tampered: "Not watching: the view was covered, blurred or moved",
  not_analysed: "Not watching: frames were not analysed",
  offline: "Not watching: the camera was offline",
  down: "Not watching: edged was not running, or had no record of this camera",
};

const seconds = (time) => Date.parse(time) / 1000;

export function timelineView(parameters, signal) {
  const names = state.site.cameras.map(({ name }) => name);
  const camera = names.includes(parameters.camera) ? parameters.camera : names[0];
  const [player, layer] = [new Player(camera, signal), pathLayer()];
  const [strip, list] = [html("div.coverage"), html("div.sightings")];
  const when = html("input", {
    type: "datetime-local",
    "aria-label": "Time",
    onchange: ({ target }) =>
      choose({ at: target.value && fromWall(Date.parse(`${target.value}Z`)) / 1000 }),
  });
  const length = () => SPANS.find(([each]) => each === Number(parameters.span))?.[0] ?? 600;
  const middle = () => Number(parameters.at) || Math.floor(Date.now() / 1000) - length() / 2;
  let [seen, asked] = [{ sightings: [] }, 0];

  function choose(changes) {
    revise("timeline", parameters, changes);
    if (document.activeElement !== when) when.value = wallOf(middle() * 1000).slice(0, 16);
    load();
  }

  async function load() {
    const [turn, span] = [
      ++asked,
      { since: middle() - length() / 2, until: middle() + length() / 2 },
    ];
    try {
      const [found, { coverage }] = await Promise.all([
        get("sightings", { camera, ...span }),
        get(cameraPath(camera, "coverage"), span),
      ]);
      if (turn !== asked) return;
      seen = found;
      fill(strip, drawCoverage(coverage, span));
      draw();
    } catch ({ message }) {
      refill(list, message, () => html("p.empty", icon("warning"), capital(message)));
    }
  }

  function draw() {
    const isChosen = ({ id }) => id === parameters.sighting;
    const kind = (each) => (isChosen(each) ? "chosen" : each.alarms.length ? "alarm" : "quiet");
    const inOrder = [...seen.sightings].sort((a, b) => isChosen(a) - isChosen(b));
    drawPaths(
      layer,
      inOrder.map((each) => [kind(each), each.path]),
    );
    refill(list, seen, () => [
      seen.sightings.map((each) => row(each, () => pick(each.id))),
      seen.more && html("p.empty", "These are the latest. Choose a shorter time to see the rest."),
      !seen.sightings.length && html("p.empty", icon("path"), "Nothing was seen in this time"),
    ]);
    list.querySelectorAll("button").forEach((button, index) => {
      button.setAttribute("aria-pressed", isChosen(seen.sightings[index]));
    });
  }

  function pick(id) {
    revise("timeline", parameters, { sighting: id === parameters.sighting ? null : id });
    draw();
    player.element.scrollIntoView({ block: "nearest" });
  }

  const step = (by, label, symbol) =>
    html(
      "button",
      { "aria-label": label, onclick: () => choose({ at: middle() + by * length() }) },
      icon(symbol),
    );
  const other = (name) => location.assign(link("timeline", { ...parameters, camera: name }));
  player.element.dataset.hidden = "boxes trails debug";
  player.stage.append(layer);
  every(REFRESH_MS, signal, () => middle() + length() > Date.now() / 1000 && load());
  choose({});
  return html(
    "div.stack",
    html(
      "div.heading",
      html("h1", "Timeline"),
      html(
        "div.filters",
        select(
          names.map((name) => [name, name]),
          camera,
          other,
          { "aria-label": "Camera" },
        ),
        select(SPANS, length(), (span) => choose({ span }), { "aria-label": "Length" }),
        html("div.stepper", step(-1, "Earlier", "back"), when, step(1, "Later", "next")),
      ),
    ),
    html(
      "div.split.timeline",
      html("section.card.camera.large", player.element, strip),
      html("aside.card", html("header", html("h2", "Sightings")), list),
    ),
  );
}

function drawCoverage(coverage, { since, until }) {
  const share = ({ start, end }) => (seconds(end) - seconds(start)) / (until - since);
  const isLag = ({ state, start }) =>
    state === "down" && Date.now() / 1000 - seconds(start) < LAG_S;
  const spans = coverage.filter((span) => !isLag(span));
  const gaps = spans.filter(({ state }) => state !== "watched");
  return [
    html(
      "div.strip",
      spans.map((span) =>
        html("i", { "data-state": span.state, style: { width: `${100 * share(span)}%` } }),
      ),
    ),
    html(
      "p.ends",
      [since, until].map((time) => html("small", moment(time * 1000))),
    ),
    !gaps.length && html("p", spans.length ? "Watched throughout." : "This time has not come yet."),
    gaps.map(({ state, start, end }) =>
      html("p", { "data-state": state }, `${clock(start)} to ${clock(end)}. ${STATES[state]}.`),
    ),
  ];
}

function row(sighting, onclick) {
  const { label, start, end, ongoing, score, thumbnail, alarms, alarm_rules, reasons } = sighting;
  const stay = ongoing ? "still there" : duration(Math.max(1, seconds(end) - seconds(start)));
  return html(
    "article",
    html(
      "button",
      { onclick },
      html(
        "span.thumb",
        thumbnail ? html("img.loaded", { src: thumbnail, alt: "", loading: "lazy" }) : icon("path"),
      ),
      html(
        "span.lines",
        html("b", joined(capital(label), ...attributeLabels(sighting))),
        html("time", { datetime: start }, moment(start)),
        html("small", joined(stay, score > 0 && `${Math.round(score * 100)}% sure`)),
      ),
    ),
    html(
      "ul",
      alarms.map((id, index) =>
        html(
          "li",
          html("a.more", { href: link("events", { id }) }, `Alarm: ${alarm_rules[index]}`),
        ),
      ),
      reasons.map(({ rule, text }) =>
        html("li", `No alarm${rule ? ` from ${rule}` : ""}: ${text}`),
      ),
    ),
  );
}
