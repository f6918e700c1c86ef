// Starts the page: the login if one is needed, then the frame and whichever view the address names.

import { get } from "./api.js";
import { cameraView } from "./cameras/camera.js";
import { wallView } from "./cameras/wall.js";
import { connect, disconnect } from "./connection.js";
import { countsView } from "./counts.js";
import { fill, html } from "./dom.js";
import { editorView } from "./editor/editor.js";
import { eventsView } from "./events/events.js";
import { currentRoute, link } from "./routes.js";
import { settingsView } from "./settings/settings.js";
import { banner } from "./shell/banner.js";
import { header } from "./shell/header.js";
import { logIn } from "./shell/login.js";
import { announce, cameraConfig, listen, named, state, update } from "./state.js";
import { systemView } from "./system/system.js";
import { timelineView } from "./timeline.js";

const VIEWS = {
  live: wallView,
  camera: cameraView,
  edit: editorView,
  events: eventsView,
  timeline: timelineView,
  counts: countsView,
  system: systemView,
  settings: settingsView,
};
const RETRY_MS = 1500;

const main = html("main", { tabindex: -1 });
let leaving = new AbortController();
let locked = false;

function show() {
  if (locked) return;
  const { view, parameters } = currentRoute();
  const needsCamera = view === "camera" || view === "edit";
  if (!named(VIEWS, view) || (needsCamera && !cameraConfig(parameters.camera))) {
    return location.replace(link("live"));
  }
  if (!state.site.cameras.length && (view === "live" || view === "timeline")) {
    return location.replace(link("settings"));
  }
  leaving.abort();
  leaving = new AbortController();
  fill(main, VIEWS[view](parameters, leaving.signal));
  announce("route", view);
}

async function firstAnswer() {
  for (;;) {
    try {
      return await get("site");
    } catch (refusal) {
      if (refusal.status === 401) await logIn();
      else await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** Nothing stays behind the form but unsaved rules, which the editor keeps to itself. */
async function lock(why) {
  if (locked) return;
  locked = true;
  disconnect();
  leaving.abort();
  fill(main);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  await logIn(why);
  locked = false;
  show();
  connect();
}

/** What the views are built on. */
const outline = () =>
  JSON.stringify([state.site.timezone, state.site.cameras.map((camera) => camera.name)]);

update("site", await firstAnswer());
document.body.append(header(), banner(), main);

let shown = outline();
listen("site", undefined, () => {
  if (shown !== outline()) show();
  shown = outline();
});
listen("locked", undefined, lock);
addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
show();
connect();
