// The buttons that undo, discard and save, and the server's refusals in words.

import { fill, html } from "../dom.js";
import { icon } from "../icons.js";
import { link } from "../routes.js";
import { toast } from "../shell/toast.js";
import { capital, restartNote } from "../words.js";
import { listOf } from "./draft.js";
import { discardDraft, draftAsYaml, saveDraft } from "./drafts.js";
import { showYaml } from "./yaml.js";

const CONFLICT = 409;
const CONFLICT_ADVICE = "YAML shows a copy of your work, and Discard reads the file again.";
/** Such as `rules[2].seconds: the cause`. */
const MISTAKE = /\b(rules|masks|privacy)\[(\d+)\]\.?(\w*)\S*: (.*)/s;

export function savingBar(camera, draft, sketch, reopen, signal) {
  const hasFile = Boolean(draft.revision);
  const complaint = html("div.complaint", { role: "alert" });
  const button = (selector, action, ...content) =>
    html(selector, { onclick: () => attempt(action) }, content);
  const undo = button("button", () => draft.undo(), icon("undo"), html("span.unseen", "Undo"));
  const discard = button("button", startOver, "Discard");
  const yaml = button(hasFile ? "button" : "button.primary", offerYaml, "YAML");
  const save = button("button.primary", store, "Save");
  let busy = false;

  async function attempt(action) {
    if (busy) return;
    busy = true;
    fill(complaint);
    try {
      await action();
    } catch (refusal) {
      fill(complaint, explain(refusal, draft));
    }
    busy = false;
  }

  function startOver() {
    if (!confirm("Discard your changes?")) return;
    sketch.cancel();
    discardDraft(camera);
    reopen();
  }

  async function offerYaml() {
    sketch.settle();
    showYaml(await draftAsYaml(camera), hasFile);
  }

  async function store() {
    sketch.settle();
    if (sketch.points.length)
      throw new Error("the new shape needs another point; pick it, or cancel");
    const note = restartNote(await saveDraft(camera));
    const hasMore = draft.isChanged || sketch.points.length > 0;
    toast(
      `Saved, and in force. ${hasMore ? "What you changed since is not saved yet." : ""} ${note}`,
    );
    if (!signal.aborted && !hasMore) location.assign(link("camera", { camera }));
  }

  function draw() {
    undo.disabled = !draft.canUndo;
    discard.disabled = save.disabled = !draft.isChanged && !sketch.points.length;
  }

  for (const source of [draft, sketch]) source.addEventListener("change", draw, { signal });
  draw();
  return html("div.saving", complaint, html("div.actions", undo, discard, yaml, hasFile && save));
}

/** Names the shape that a refusal points to, and selects it. */
function explain({ message, status }, draft) {
  if (status === CONFLICT) return `${message}.\n${CONFLICT_ADVICE}`;
  const [, list, index, key, cause] = message.match(MISTAKE) ?? [];
  const shape = draft.shapes.filter((each) => listOf(each) === list)[index];
  if (!shape) return capital(message);
  draft.select(draft.shapes.indexOf(shape));
  const name = shape.name ? `“${shape.name}”` : "This shape";
  return `${name}${key && `, ${key}`}: ${cause}`;
}
