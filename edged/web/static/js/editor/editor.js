// The view in which a camera's rules and masks are drawn and saved.

import { fill, html } from "../dom.js";
import { icon } from "../icons.js";
import { Player } from "../picture/player.js";
import { link } from "../routes.js";
import { toast } from "../shell/toast.js";
import { draftOf, isUnsaved } from "./drafts.js";
import { followKeys } from "./keys.js";
import { shapeList } from "./panel.js";
import { followPointer } from "./pointer.js";
import { savingBar } from "./saving.js";
import { Sketch } from "./sketch.js";
import { drawSurface } from "./surface.js";
import { guide, toolbar } from "./toolbar.js";
import { whatIf } from "./what-if.js";

export function editorView({ camera }, signal) {
  const view = html("div");
  let leaving = new AbortController();
  signal.addEventListener("abort", () => {
    leaving.abort();
    if (isUnsaved(camera)) toast(new Error(`your changes to ${camera} are not saved yet`));
  });

  async function load() {
    try {
      const draft = await draftOf(camera);
      if (!signal.aborted) open(draft);
    } catch ({ message }) {
      fill(view, html("p.complaint", { role: "alert" }, `The rules cannot be edited: ${message}`));
    }
  }

  function open(draft) {
    leaving.abort();
    leaving = new AbortController();
    fill(view, editor(camera, draft, load, leaving.signal));
  }

  load();
  return view;
}

function editor(camera, draft, reopen, signal) {
  const sketch = new Sketch(draft);
  const player = new Player(camera, signal);
  const surface = html("div.layer.surface", {
    tabindex: 0,
    role: "application",
    "aria-label": "Drawing area",
  });
  const draw = () => drawSurface(surface, draft, sketch, player.size);
  player.element.dataset.hidden = "rules debug";
  const trial = whatIf(camera, draft, signal);
  player.stage.append(...trial.layers, surface);
  signal.addEventListener("abort", () => sketch.settle());
  player.stage.addEventListener("resized", draw);
  for (const source of [draft, sketch]) source.addEventListener("change", draw, { signal });
  followPointer(surface, draft, sketch);
  followKeys(surface, draft, sketch, signal);

  return html(
    "div.split.editor",
    html(
      "section.card.camera.large",
      html(
        "header",
        html(
          "a.button.quiet",
          { href: link("camera", { camera }), "aria-label": "Back" },
          icon("back"),
        ),
        html("h1", camera),
        toolbar(surface, draft, sketch, signal),
      ),
      player.element,
      guide(draft, sketch, signal),
    ),
    html(
      "aside.card",
      html("header", html("h2", "Rules and areas")),
      shapeList(draft, signal),
      savingBar(camera, draft, sketch, reopen, signal),
    ),
    trial.element,
  );
}
