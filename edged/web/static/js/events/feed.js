// A list of events that keeps itself current: an event shows at once, and its picture when stored.

import { get } from "../api.js";
import { fill, html } from "../dom.js";
import { icon } from "../icons.js";
import { every, listen, state } from "../state.js";
import { coloured, ruleType, typeIcon } from "../types.js";
import { capital, headline, joined, moment, particulars } from "../words.js";
import { openEvent } from "./viewer.js";

const CLIP_RECHECK_MS = 4000;
const LONGEST_PAGE = 500;
const MATCHED = ["camera", "rule", "label", "type"];
const SYMBOLS = {
  camera_offline: "offline",
  camera_online: "camera",
  fault: "warning",
  tamper: "warning",
  armed: "check",
  arming: "clock",
  disarmed: "close",
  on_schedule: "clock",
  started: "play",
  stopped: "leave",
  reloaded: "reload",
  recovered: "check",
  paused: "warning",
  unclean_end: "warning",
};

export class Feed {
  #filter;
  #pageSize;
  #room;
  #entries = [];
  #rows = new Map();
  #onchange;
  #requests = 0;

  element = html("ol.feed");
  note = html("p.empty");
  /** Whether there are older events than those shown. */
  hasMore = false;

  constructor(filter, pageSize, signal, onchange = () => {}) {
    this.#filter = filter;
    this.#pageSize = this.#room = pageSize;
    this.#onchange = onchange;
    listen("event", signal, (event) => this.#matches(event) && this.#take([{ event }]));
    listen("history", signal, () => this.#load());
    every(CLIP_RECHECK_MS, signal, () => state.status && this.#awaitsClip && this.#load());
    this.#load();
  }

  loadOlder() {
    this.#room += this.#pageSize;
    return this.#load();
  }

  /** Gives a function that finds an entry's newer or older neighbour, also beyond the list. */
  stepper(first) {
    let known = [first];
    return async (entry, by) => {
      known = newestFirst(known, this.#entries);
      if (by > 0 && known.at(-1).event.id === entry.event.id && entry.position)
        known = newestFirst(known, (await this.#page(this.#pageSize, entry.position)).events);
      return known[known.findIndex(({ event }) => event.id === entry.event.id) + by];
    };
  }

  get #awaitsClip() {
    return this.#entries.slice(0, this.#pageSize).some((entry) => entry.clip_pending);
  }

  #page(limit, before) {
    return get("events", { ...this.#filter, limit: Math.min(limit, LONGEST_PAGE), before });
  }

  /** Reads all that is shown again, since any of it may have expired. One reading at a time. */
  async #load() {
    if (this.#requests++) return;
    try {
      let [stored, more] = [[], true];
      while (more && stored.length < this.#room) {
        const page = await this.#page(this.#room - stored.length, stored.at(-1)?.position);
        [stored, more] = [[...stored, ...page.events], page.more];
      }
      this.hasMore = more;
      this.#entries = this.#entries.filter((entry) => !entry.position);
      this.#take(stored);
    } catch (refusal) {
      fill(this.note, icon("warning"), capital(refusal.message));
    }
    const isWantedAgain = this.#requests > 1;
    this.#requests = 0;
    if (isWantedAgain) this.#load();
  }

  #matches(event) {
    const { since = 0, until = Infinity } = this.#filter;
    const time = Date.parse(event.time) / 1000;
    const passes = (key) => !this.#filter[key] || this.#filter[key] === event[key];
    return MATCHED.every(passes) && time >= since && time < until;
  }

  #take(fresh) {
    const all = newestFirst(this.#entries, fresh);
    this.#entries = all.slice(0, this.#room);
    this.hasMore ||= all.slice(this.#room).some((entry) => entry.position);
    this.#draw();
    this.#onchange();
  }

  /** Rows that stay are not touched, so focus stays where it is and pictures do not blink. */
  #draw() {
    const kept = new Map(this.#entries.map((entry) => [entry.event.id, this.#row(entry)]));
    for (const [id, row] of this.#rows) if (!kept.has(id)) row.element.remove();
    [...kept.values()].forEach(({ element }, index) => {
      const occupant = this.element.children[index] ?? null;
      if (occupant !== element) this.element.insertBefore(element, occupant);
    });
    this.#rows = kept;
    fill(this.note, !kept.size && [icon("bell"), "No events"]);
  }

  #row(entry) {
    const { event } = entry;
    const row =
      this.#rows.get(event.id) ??
      newRow(event, () => openEvent(this.#rows.get(event.id).entry, this));
    if (entry.picture && !row.entry?.picture) {
      row.thumb.append(
        html("img", { loading: "lazy", src: entry.picture, alt: "", onload: reveal }),
      );
    }
    if (!entry.picture) row.thumb.querySelector("img")?.remove();
    fill(row.marks, joined(capital(entry.verdict ?? ""), entry.kept && "Kept"));
    row.thumb.dataset.clip = Boolean(entry.clip);
    return { ...row, entry };
  }
}

function newestFirst(entries, fresh) {
  const byId = new Map(entries.map((entry) => [entry.event.id, entry]));
  for (const entry of fresh) byId.set(entry.event.id, { ...byId.get(entry.event.id), ...entry });
  return [...byId.values()].sort((a, b) => Date.parse(b.event.time) - Date.parse(a.event.time));
}

const reveal = ({ target }) => target.classList.add("loaded");

function newRow(event, onclick) {
  const marks = html("span.marks");
  const thumb = html(
    "span.thumb",
    coloured(event.type),
    ruleType(event.type) ? typeIcon(event.type) : icon(SYMBOLS[event.type] ?? "bell"),
    html("span.clip", icon("play")),
    marks,
  );
  const element = html(
    "li",
    html(
      "button.event",
      { onclick },
      thumb,
      html(
        "span.lines",
        html("b", headline(event)),
        html("small", particulars(event)),
        html("time", { datetime: event.time }, moment(event.time)),
      ),
    ),
  );
  return { element, thumb, marks };
}
