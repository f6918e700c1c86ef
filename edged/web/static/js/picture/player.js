// One camera's live picture. It asks for frames only while it is on the screen.

import { outage, requestFrame } from "../connection.js";
import { html, refill } from "../dom.js";
import { icon } from "../icons.js";
import { cameraConfig, cameraStatus, follow, listen, state } from "../state.js";
import { capital, clock } from "../words.js";
import { Overlay } from "./overlay.js";

const MAX_PIXEL_RATIO = 2;
/** A sleeping decoder gives a picture with each keyframe. */
const LONGEST_SLEEP_S = 30;
const STATES = {
  connecting: "Connecting",
  waiting: "Waiting for a keyframe",
  offline: "Offline",
  ended: "Ended",
};

export class Player {
  #name;
  #canvas = html("canvas", { role: "img" });
  #overlay = new Overlay();
  #badge = html("span.badge");
  #veil = html("div.veil");
  #visible = false;
  #last = null;

  /** The picture's own rectangle, and its size in CSS pixels. It hears "resized" on a change. */
  stage = html("div.stage", this.#canvas, this.#overlay.elements);
  size = [0, 0];
  element = html("div.player", this.stage, this.#veil, this.#badge);

  constructor(name, signal) {
    this.#name = name;
    this.#canvas.setAttribute("aria-label", `The picture of ${name}`);
    const resizing = new ResizeObserver(([{ contentRect }]) => this.#resize(contentRect));
    const scrolling = new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      this.#ask();
    });
    for (const observer of [resizing, scrolling]) {
      observer.observe(this.stage);
      signal.addEventListener("abort", () => observer.disconnect());
    }
    listen("connected", signal, () => this.#ask());
    listen("frame", signal, (frame) => frame.camera === name && this.#show(frame, signal));
    listen("event", signal, (event) => event.camera === name && this.#overlay.flash(event));
    listen("site", signal, () => this.#review());
    follow("status", signal, () => this.#review());
  }

  #ask() {
    const width = Math.ceil(this.stage.clientWidth * Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
    if (this.#visible) requestFrame(this.#name, width);
  }

  #resize({ width, height }) {
    this.size = [width, height];
    this.#overlay.drawFrame(this.size);
    this.#review();
    this.stage.dispatchEvent(new Event("resized"));
  }

  async #show(frame, signal) {
    try {
      const image = await createImageBitmap(frame.jpeg);
      this.element.style.setProperty("--ratio", image.width / image.height);
      Object.assign(this.#canvas, { width: image.width, height: image.height });
      this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(image);
      this.#overlay.drawFrame(this.size, frame);
      this.#last = { time: frame.time, shownAt: Date.now() };
      this.#review();
    } finally {
      if (!signal.aborted) requestAnimationFrame(() => this.#ask());
    }
  }

  #review() {
    const [config, status] = [cameraConfig(this.#name), cameraStatus(this.#name)];
    if (!config) return;
    this.#overlay.drawRules(config, status?.readings, this.size);
    const trouble = this.#trouble(config, status);
    const [tone, word] = trouble ? [] : this.#liveness(config, status);
    this.element.dataset.live = !trouble;
    refill(this.#badge, [word], () => word && html("span.pill", { "data-tone": tone }, word));
    const since = trouble && this.#last && `Last picture at ${clock(this.#last.time * 1000)}`;
    refill(
      this.#veil,
      [trouble, since],
      () =>
        trouble && [
          icon("offline"),
          html("b", trouble.title),
          [trouble.detail, since].map((text) => text && html("p", text)),
        ],
    );
  }

  /** Why the picture is not live, or null if it is. */
  #trouble(config, status) {
    if (!state.status) return { title: outage ? "No contact" : "Connecting" };
    if (status && status.state !== "online") {
      return {
        title: STATES[status.state] ?? capital(status.state),
        detail: capital(status.detail),
      };
    }
    if (!this.#last) return { title: "Waiting for a picture" };
    const dozes = config.sleep && status?.healthy && !this.#isOlderThan(LONGEST_SLEEP_S);
    return this.#isOlderThan(config.stale_after) && !dozes ? { title: "Not live" } : null;
  }

  #liveness(config, status) {
    if (status?.readings.tamper) return ["bad", status.readings.tamper];
    if ((status?.readings.view ?? "steady") !== "steady") return ["warn", "moved: rules rest"];
    if (this.#isOlderThan(config.stale_after))
      return ["idle", `asleep since ${clock(this.#last.time * 1000)}`];
    return status?.healthy ? ["good", "live"] : ["warn", "not analysed"];
  }

  #isOlderThan(seconds) {
    return Date.now() - this.#last.shownAt > seconds * 1000;
  }
}
