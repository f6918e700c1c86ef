// One event, large: its picture or its clip, and its fields. Arrow keys step through the list.

import { get } from "../api.js";
import { fill, html, refill } from "../dom.js";
import { icon } from "../icons.js";
import { openDialog } from "../shell/dialog.js";
import { capital, dateAndClock, headline, joined, number } from "../words.js";

const RECHECK_MS = 2000;
const LEAD_IN_S = 3;

/** `entries` gives the list as it now stands, newest first. */
export function openEvent(id, entries) {
  const [title, media, facts, actions] = [
    html("span"),
    html("div.media"),
    html("dl.facts"),
    html("div.actions"),
  ];
  const stepper = (by, label, symbol) =>
    html("button", { onclick: () => step(by), "aria-label": label }, icon(symbol));
  const steppers = html("div.actions", stepper(-1, "Newer", "back"), stepper(1, "Older", "next"));
  const dialog = openDialog(".viewer", title, media, facts, html("footer", actions, steppers));
  let entry = entries().find((each) => each.event.id === id);
  let playing = false;

  function draw() {
    title.textContent = headline(entry.event);
    refill(media, [entry.picture, playing && entry.clip], () =>
      playing
        ? clipPlayer(entry)
        : entry.picture && html("img", { src: entry.picture, alt: headline(entry.event) }),
    );
    refill(facts, entry.event, () => describe(entry.event));
    refill(actions, entry, () => [
      entry.clip && html("button.primary", { onclick: toggle }, icon("play"), "Play clip"),
      entry.clip_pending && html("span.faint", "The clip is being recorded…"),
      download(entry, "picture", "jpg"),
      download(entry, "clip", "mp4"),
    ]);
  }

  function toggle({ currentTarget }) {
    playing = !playing;
    fill(currentTarget, playing ? [icon("camera"), "Show picture"] : [icon("play"), "Play clip"]);
    draw();
  }

  function step(by) {
    const list = entries();
    const neighbour = list[list.findIndex((each) => each.event.id === entry.event.id) + by];
    if (!neighbour) return;
    [entry, playing] = [neighbour, false];
    draw();
  }

  async function recheck() {
    if (entry.position && !entry.clip_pending) return;
    const fresh = await get(`events/${encodeURIComponent(entry.event.id)}`).catch(() => null);
    if (fresh?.event.id === entry.event.id) entry = fresh;
    draw();
  }

  const timer = setInterval(recheck, RECHECK_MS);
  dialog.addEventListener("close", () => clearInterval(timer));
  dialog.addEventListener("keydown", ({ key, target }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && target.tagName !== "VIDEO") step(by);
  });
  draw();
  recheck();
}

function clipPlayer({ clip, clip_offset: offset }) {
  const excuse =
    "This browser cannot play the clip, which is in the camera's own codec. Download it instead.";
  return html("video", {
    src: `${clip}#t=${Math.max(0, offset - LEAD_IN_S)}`,
    controls: true,
    autoplay: true,
    playsinline: true,
    onerror: ({ target }) => target.replaceWith(html("p.empty", icon("warning"), excuse)),
  });
}

function download(entry, what, suffix) {
  const name = `${entry.event.camera}-${entry.event.time?.replaceAll(":", "")}.${suffix}`;
  return (
    entry[what] &&
    html("a.button", { href: entry[what], download: name }, icon("download"), capital(what))
  );
}

function describe(event) {
  const sure = ({ label, score }) => joined(label, score != null && `${number(score * 100)}%`);
  const rows = [
    ["Time", event.time && dateAndClock(event.time)],
    ["Camera", event.camera],
    ["Rule", event.rule && joined(event.rule, event.direction)],
    ["Object", event.label && sure(event)],
    ...Object.entries(event.attributes ?? {}).map(([name, attribute]) => [name, sure(attribute)]),
    ["Stayed", event.seconds != null && `${number(event.seconds, 1)} s`],
    ["Stage", event.stage],
    ["Degraded by", event.degraded?.join(", ")],
    ["Message", event.message],
  ];
  return rows.map(([name, value]) => value && html("div", html("dt", name), html("dd", value)));
}
