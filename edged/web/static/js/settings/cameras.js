// Adds, changes and removes cameras. A new address or login is saved only once it has given video.

import { call, cameraPath } from "../api.js";
import { chip, field, form, select, textInput } from "../controls.js";
import { fill, html, refill } from "../dom.js";
import { link } from "../routes.js";
import { cameraStatus, follow, listen, state } from "../state.js";
import { capital, counted, joined } from "../words.js";
import { change, listCard, listRow, newName } from "./list.js";

const PROBE_MS = 100_000;
const TURNS = [
  [0, "Not at all"],
  [90, "90° clockwise"],
  [180, "180°"],
  [270, "90° anticlockwise"],
];

export function cameraList(signal) {
  const list = html("ul.entries");
  const stateOf = ({ name }) => cameraStatus(name)?.state ?? "";
  const row = (camera) =>
    listRow(
      camera,
      cameraPath(camera.name),
      cameraForm,
      html("small", joined(capital(stateOf(camera)), counted(camera.rules.length, "rule"))),
      html("a.button", { href: link("edit", { camera: camera.name }) }, "Rules"),
    );
  const draw = () =>
    refill(list, [state.site.cameras, state.site.cameras.map(stateOf)], () =>
      state.site.cameras.map(row),
    );
  listen("site", signal, draw);
  follow("status", signal, draw);
  return listCard("Cameras", "camera", cameraForm, list);
}

export function cameraForm(camera, done) {
  const unchanged = camera && "unchanged";
  const name = textInput({ required: true, placeholder: "drive" });
  const address = textInput({
    required: !camera,
    inputmode: "url",
    placeholder: unchanged ?? "192.168.1.20",
    oninput: forget,
  });
  const username = textInput({ placeholder: unchanged, oninput: forget });
  const password = textInput({
    type: "password",
    autocomplete: "new-password",
    placeholder: camera?.has_password && unchanged,
    oninput: forget,
  });
  const fps = html("input", {
    type: "number",
    min: 0.1,
    step: "any",
    value: camera?.fps,
    placeholder: "10",
  });
  const [preview, button] = [html("div.preview", { role: "status" }), html("button.primary")];
  const chosen = { rotate: camera?.rotate ?? 0, clips: camera?.clips ?? false };
  let [found, edits] = [null, 0];

  const login = () => ({
    username: username.value.trim() || undefined,
    password: password.value || undefined,
  });
  const needsProbe = () => !found && (!camera || address.value || username.value || password.value);
  const path = (...rest) => cameraPath(camera?.name ?? newName(name, state.site.cameras), ...rest);

  function forget() {
    [found, edits] = [null, edits + 1];
    fill(preview);
    fill(button, needsProbe() ? "Connect" : "Save");
  }

  async function probe() {
    const [before, typed] = [edits, { source: address.value.trim() || undefined, ...login() }];
    fill(preview, html("p.faint", "Looking for the camera's video. This can take a minute…"));
    const asking = call("POST", path("probe"), { ...typed, rotate: chosen.rotate }, PROBE_MS);
    const answer = await asking.finally(() => fill(preview));
    const picture = answer.picture && (await pictureOf(answer.picture));
    if (edits !== before) return;
    found = answer;
    fill(preview, picture, html("p.faint", capital(found.description)));
    fill(button, "Save");
  }

  async function save() {
    // The answer has no login, so one that was typed as a part of the address is put back.
    const inAddress = address.value.match(/^\s*(?:\w+:\/\/)?(.*@)/)?.[1] ?? "";
    const ifChanged = (key, value) => (value === (camera?.[key] ?? 0) ? undefined : value);
    await change("PUT", path(), {
      ...login(),
      source: found?.source?.replace("://", () => `://${inAddress}`),
      clip_source: chosen.clips ? found?.clip_source : undefined,
      fingerprint: found?.fingerprint,
      max_size: found?.max_size,
      fps: fps.value ? ifChanged("fps", Number(fps.value)) : undefined,
      rotate: ifChanged("rotate", chosen.rotate),
      clips: chosen.clips === camera?.clips ? undefined : chosen.clips,
    });
    done();
  }

  function turn(rotate) {
    chosen.rotate = rotate;
    forget();
  }

  forget();
  return form(
    () => (needsProbe() ? probe() : save()),
    button,
    !camera && field("Name", name),
    field("Address", address, "The camera's IP address, or the whole URL of its stream."),
    html(
      "div.fields",
      field("User name", username),
      field("Password", password),
      field("Frames a second", fps),
      field("Turn the picture", select(TURNS, chosen.rotate, turn)),
    ),
    html(
      "div.chips",
      chip("Record a clip of each alarm", {
        checked: chosen.clips,
        onchange: ({ target }) => (chosen.clips = target.checked),
      }),
    ),
    preview,
  );
}

/** On a canvas, since the security policy allows no image that is not the server's. */
async function pictureOf(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const image = await createImageBitmap(new Blob([bytes]));
  const { width, height } = image;
  const canvas = html("canvas", {
    width,
    height,
    role: "img",
    "aria-label": "The camera's picture",
  });
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(image);
  return canvas;
}
