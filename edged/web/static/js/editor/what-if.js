// What the draft would have made of last week's paths, worked out again after each change.

import { call, cameraPath, get, query } from "../api.js";
import { chip } from "../controls.js";
import { fill, html } from "../dom.js";
import { drawPaths, pathLayer } from "../picture/paths.js";
import { link } from "../routes.js";
import { capital, counted, moment, number } from "../words.js";

const WEEK_S = 7 * 86400;
const PAUSE_MS = 500;
const MOST_PATHS = 500;
const FATES = { kept: "kept", lost: "lost", added: "new" };

export function whatIf(camera, draft, signal) {
  const [week, examples] = [pathLayer(), pathLayer()];
  const [title, result] = [html("h2"), html("div.stack", { "aria-live": "polite" })];
  let [timer, asked] = [null, null];

  get("sightings", { camera, since: Date.now() / 1000 - WEEK_S, limit: MOST_PATHS }).then(
    ({ sightings }) =>
      drawPaths(
        week,
        sightings.map(({ path }) => ["past", path]),
      ),
    () => {},
  );

  function consider() {
    const rule = [draft.selected?.name, draft.savedName].filter(Boolean);
    const question = JSON.stringify([rule, draft.drawing]);
    if (question === asked) return;
    asked = question;
    title.textContent = `Last week, with ${rule.length ? "this rule" : "these rules"}`;
    result.dataset.stale = true;
    clearTimeout(timer);
    timer = setTimeout(ask, PAUSE_MS, rule, question);
  }

  async function ask(rule, question) {
    const path = `${cameraPath(camera, "what-if")}?${query({ rule })}`;
    const outcome = await call("POST", path, draft.drawing).catch((refusal) => refusal);
    if (question !== asked) return;
    result.dataset.stale = false;
    const failed = outcome instanceof Error;
    fill(
      result,
      failed
        ? html("p.faint", capital(outcome.message.replace(/^\w+\[\d+\]\.?/, "")))
        : describe(outcome),
    );
    const shown = Object.entries(outcome.examples ?? {});
    drawPaths(
      examples,
      shown.flatMap(([fate, sightings]) => sightings.map(({ path }) => [fate, path])),
    );
  }

  function onchange({ target }) {
    for (const layer of [week, examples]) layer.toggleAttribute("hidden", !target.checked);
  }

  draft.addEventListener("change", consider, { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  consider();
  const header = html("header", title, chip("Paths", { checked: true, onchange }));
  return { layers: [week, examples], element: html("section.card.what-if", header, result) };
}

const describe = (outcome) => [
  html(
    "p.tally",
    Object.entries(FATES).map(([fate, word]) =>
      html("span", { "data-kind": fate }, html("b", number(outcome[fate])), ` ${word} `),
    ),
    html("small", `alarms, from ${counted(outcome.sightings, "sighting")}`),
  ),
  outcome.verdicts && html("p", `Of the alarms that you marked, it ${outcome.verdicts}.`),
  outcome.unknown.map((text) => html("p.faint", text)),
  ["lost", "added"].map(
    (fate) =>
      outcome[fate] > 0 &&
      html(
        "div.examples",
        { "data-kind": fate },
        html("h3", `${capital(FATES[fate])} alarms`),
        [...new Map(outcome.examples[fate].map((each) => [each.id, each])).values()].map(example),
      ),
  ),
];

const example = ({ id, camera, label, start, rule }) =>
  html(
    "a",
    { href: link("timeline", { camera, at: Date.parse(start) / 1000, sighting: id }) },
    html("img", {
      src: `api/sightings/${id}/thumbnail`,
      alt: "",
      onerror: ({ target }) => target.remove(),
    }),
    html("span.lines", html("b", `${capital(label)} · ${rule}`), html("small", moment(start))),
  );
