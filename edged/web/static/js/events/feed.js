// A list of events that keeps itself current: an event shows at once, and its picture when stored.

import { get } from "../api.js";
import { fill, html } from "../dom.js";
import { icon } from "../icons.js";
import { listen, state } from "../state.js";
import { coloured, ruleType, typeIcon } from "../types.js";
import { capital, headline, moment, particulars } from "../words.js";
import { openEvent } from "./viewer.js";

const CLIP_RECHECK_MS = 4000;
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
    const timer = setInterval(
      () => state.status && this.#awaitsClip && this.#load(),
      CLIP_RECHECK_MS,
    );
    signal.addEventListener("abort", () => clearInterval(timer));
    this.#load();
  }

  loadOlder() {
    this.#room += this.#pageSize;
    return this.#load(
      Math.min(...this.#entries.map((entry) => entry.position ?? Number.MAX_SAFE_INTEGER)),
    );
  }

  get #awaitsClip() {
    return this.#entries.slice(0, this.#pageSize).some((entry) => entry.clip_pending);
  }

  async #load(before) {
    try {
      const { events, more } = await get("events", {
        ...this.#filter,
        limit: this.#pageSize,
        before,
      });
      const joinsOn =
        before || events.some((entry) => this.#rows.get(entry.event.id)?.entry.position);
      if (more && !joinsOn) this.#entries = []; // or there would be a gap that nothing shows
      if (before || !joinsOn) this.hasMore = more;
      this.#take(events);
    } catch (refusal) {
      fill(this.note, icon("warning"), capital(refusal.message));
    }
  }

  #matches(event) {
    const { since = 0, until = Infinity } = this.#filter;
    const time = Date.parse(event.time) / 1000;
    const passes = (key) => !this.#filter[key] || this.#filter[key] === event[key];
    return MATCHED.every(passes) && time >= since && time < until;
  }

  #take(fresh) {
    const byId = new Map(this.#entries.map((entry) => [entry.event.id, entry]));
    for (const entry of fresh) byId.set(entry.event.id, { ...byId.get(entry.event.id), ...entry });
    const all = [...byId.values()].sort(
      (a, b) => Date.parse(b.event.time) - Date.parse(a.event.time),
    );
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
      this.#rows.get(event.id) ?? newRow(event, () => openEvent(event.id, () => this.#entries));
    if (entry.picture && !row.entry?.picture) {
      row.thumb.append(
        html("img", { loading: "lazy", src: entry.picture, alt: "", onload: reveal }),
      );
    }
    row.thumb.dataset.clip = Boolean(entry.clip);
    return { ...row, entry };
  }
}

const reveal = ({ target }) => target.classList.add("loaded");

function newRow(event, onclick) {
  const thumb = html(
    "span.thumb",
    coloured(event.type),
    ruleType(event.type) ? typeIcon(event.type) : icon(SYMBOLS[event.type] ?? "bell"),
    html("span.clip", icon("play")),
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
  return { element, thumb };
}
