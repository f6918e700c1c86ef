// The first view: every camera, and the latest events.

import { html } from "../dom.js";
import { latestEvents } from "../events/latest.js";
import { Player } from "../picture/player.js";
import { link } from "../routes.js";
import { state } from "../state.js";
import { armingReason, armingSwitch, ruleStates } from "./arming.js";
import { cameraView, frameRate, unsavedNote } from "./camera.js";

export function wallView(_, signal) {
  const names = state.site.cameras.map((camera) => camera.name);
  if (names.length === 1) return cameraView({ camera: names[0] }, signal);
  return html(
    "div.split",
    html("h1.unseen", "Live"),
    html(
      "div.wall",
      { "data-many": names.length > 4 },
      names.map((name) => cameraCard(name, signal)),
    ),
    html("aside", latestEvents({}, signal)),
  );
}

function cameraCard(name, signal) {
  const href = link("camera", { camera: name });
  return html(
    "section.card.camera",
    html("a", { href, tabindex: -1, "aria-hidden": true }, new Player(name, signal).element),
    html(
      "footer",
      html("h2", html("a", { href }, name)),
      frameRate(name, signal),
      armingSwitch(name, signal),
    ),
    ruleStates(name, signal),
    armingReason(name, signal),
    unsavedNote(name),
  );
}
