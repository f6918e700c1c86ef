// One event, large: its picture or clip, its fields and the owner's marks. Arrow keys step on.

import { call, get } from "../api.js";
import { fill, html, refill } from "../dom.js";
import { icon } from "../icons.js";
import { link } from "../routes.js";
import { openDialog } from "../shell/dialog.js";
import { announce, every, state } from "../state.js";
import { capital, dateAndClock, headline, joined, number } from "../words.js";

const RECHECK_MS = 2000;
const LEAD_IN_S = 3;
const NOT_FOUND = 404;
const EXPIRED = "This event has expired or was deleted, with its picture and clip.";
const GONE = {
  over_size: "was removed to keep the history within its size limit",
  low_disk: "was removed because the disk was nearly full",
  no_room: "was not stored because the disk was nearly full",
};

const pathOf = (id) => `events/${encodeURIComponent(id)}`;
export const findEvent = (id) =>
  get(pathOf(id)).catch((refusal) => {
    throw refusal.status === NOT_FOUND ? Object.assign(refusal, { message: EXPIRED }) : refusal;
  });

/** `feed` is the list to step through. */
export function openEvent(entry, feed) {
  const [title, media, facts] = [html("span"), html("div.media"), html("dl.facts")];
  const [actions, marks, notes] = [html("div.actions"), html("div.actions"), html("div.stack")];
  const complaint = html("p.complaint", { role: "alert" });
  const stepper = (by, label, symbol) =>
    html("button", { onclick: () => attempt(() => step(by)), "aria-label": label }, icon(symbol));
  const steppers = html("div.actions", stepper(-1, "Newer", "back"), stepper(1, "Older", "next"));
  const footer = html("footer", actions, steppers);
  const parts = [media, notes, facts, marks, complaint, footer];
  const { dialog, signal } = openDialog(".viewer", title, parts);
  const neighbour = feed.stepper(entry);
  let playing = false;

  function draw() {
    title.textContent = headline(entry.event);
    const alt = title.textContent;
    refill(media, [entry.picture, playing && entry.clip], () =>
      playing && entry.clip
        ? clipPlayer(entry, excuse)
        : entry.picture && html("img", { src: entry.picture, alt, onerror: excuse }),
    );
    refill(facts, entry.event, () => describe(entry.event));
    refill(notes, [entry.picture_gone, entry.clip_gone], () => goneNotes(entry));
    refill(actions, [entry.picture, entry.clip, entry.clip_pending, entry.event.id], () => [
      entry.clip && html("button.primary", { onclick: toggle }, icon("play"), "Play clip"),
      entry.clip_pending && html("span.faint", "The clip is being recorded…"),
      download(entry, "picture", "jpg"),
      download(entry, "clip", "mp4"),
      timelineLink(entry.event),
    ]);
    const focused = [...marks.children].indexOf(document.activeElement);
    refill(
      marks,
      [entry.position, entry.verdict, entry.kept],
      () => entry.position && markButtons(),
    );
    marks.children[focused]?.focus();
  }

  function markButtons() {
    const button = (pressed, changes, ...content) =>
      html(
        "button.mark",
        { "aria-pressed": pressed, onclick: () => attempt(() => mark(changes)) },
        content,
      );
    const verdict = (value, ...content) =>
      button(entry.verdict === value, { verdict: entry.verdict === value ? null : value }, content);
    return [
      entry.event.rule && [
        verdict("right", icon("check"), "Right"),
        verdict("false", icon("close"), "False"),
      ],
      button(entry.kept, { kept: !entry.kept }, icon("pin"), "Keep"),
      html("button.danger", { onclick: () => attempt(remove) }, icon("trash"), "Delete"),
    ];
  }

  async function attempt(action) {
    fill(complaint);
    await action().catch(({ message }) => fill(complaint, capital(message)));
  }

  function take(fresh) {
    if (fresh.event.id === entry.event.id) entry = fresh;
    draw();
  }

  async function mark(changes) {
    take(await call("PATCH", pathOf(entry.event.id), changes));
    announce("history");
  }

  async function remove() {
    if (!confirm("Delete this event, with its picture and clip?")) return;
    await call("DELETE", pathOf(entry.event.id));
    announce("history");
    dialog.close();
  }

  function toggle({ currentTarget }) {
    playing = !playing;
    fill(currentTarget, playing ? [icon("camera"), "Show picture"] : [icon("play"), "Play clip"]);
    draw();
  }

  async function step(by) {
    const next = await neighbour(entry, by);
    if (!next) throw new Error(`there is no ${by > 0 ? "older" : "newer"} event`);
    [entry, playing] = [next, false];
    draw();
    if (entry.position) take(await findEvent(entry.event.id));
  }

  /** A media element does not say why it failed, so the server is asked. */
  async function excuse({ target }) {
    const what = target.tagName === "VIDEO" ? "clip" : "picture";
    const cause = await causeOfFailure(entry.event.id, what).catch(({ message }) => message);
    target.replaceWith(html("p.empty", icon("warning"), capital(cause)));
  }

  every(RECHECK_MS, signal, () => {
    if (!entry.position || entry.clip_pending) findEvent(entry.event.id).then(take, () => {});
  });
  dialog.addEventListener("keydown", ({ key, target }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && target.tagName !== "VIDEO") attempt(() => step(by));
  });
  draw();
}

const goneNote = (entry, what) =>
  `The ${what} ${GONE[entry[`${what}_gone`]] ?? "is no longer on the disk"}.`;

const goneNotes = (entry) =>
  ["picture", "clip"].map(
    (what) => entry[`${what}_gone`] && html("p.notice", goneNote(entry, what)),
  );

async function causeOfFailure(id, what) {
  const entry = await findEvent(id);
  const isThere = entry[what] && (await fetch(entry[what], { method: "HEAD" })).ok;
  if (!isThere) return goneNote(entry, what);
  return what === "clip"
    ? "This browser cannot play the clip, which is in the camera's own codec. Download it instead."
    : "The picture could not be loaded.";
}

const clipPlayer = ({ clip, clip_offset: offset }, onerror) =>
  html("video", {
    src: `${clip}#t=${Math.max(0, offset - LEAD_IN_S)}`,
    controls: true,
    autoplay: true,
    playsinline: true,
    onerror,
  });

function timelineLink({ camera, time }) {
  const href = link("timeline", { camera, at: Math.round(Date.parse(time) / 1000) });
  const exists = state.site.cameras.some(({ name }) => name === camera);
  return exists && html("a.button", { href }, icon("path"), "Timeline");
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
