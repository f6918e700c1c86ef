// How full the history and the sightings are, and how far back they go.

import { get } from "../api.js";
import { fill, html } from "../dom.js";
import { every } from "../state.js";
import { counted, duration, joined, moment, number } from "../words.js";

const REFRESH_MS = 15_000;
const megabytes = (bytes) => number(bytes / 1e6, bytes < 1e7 ? 1 : 0);

export function storageCard(signal) {
  const stores = html("div.stores");
  function draw({ history, sightings }) {
    const { events, pictures, clips, kept } = history;
    const parts = `pictures ${megabytes(pictures)} MB · clips ${megabytes(clips)} MB`;
    fill(
      stores,
      store(
        "Events",
        events + pictures + clips,
        history,
        joined(parts, kept > 0 && `${kept} kept`),
      ),
      store("Sightings", sightings.bytes, sightings, counted(sightings.count, "sighting")),
    );
  }
  const load = () => get("storage").then(draw, () => {});
  every(REFRESH_MS, signal, load);
  load();
  const note = html("small", "When one is full, the oldest goes first");
  return html("section.card", html("header", html("h2", "Storage"), note), stores);
}

const store = (title, bytes, { max_bytes, keep, oldest }, content) =>
  html(
    "div",
    html("p", html("b", title), ` ${megabytes(bytes)} of ${megabytes(max_bytes)} MB`),
    html("meter", { value: bytes, max: max_bytes, "aria-label": title }),
    html(
      "small",
      joined(content, oldest && `since ${moment(oldest * 1000)}`, `stored for ${duration(keep)}`),
    ),
  );
