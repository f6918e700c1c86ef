// Each camera's draft, from the server and back. A look at another view loses none of them.

import { call, cameraPath, get } from "../api.js";
import { Draft } from "./draft.js";

const drafts = new Map();
const path = (camera) => cameraPath(camera, "rules");

addEventListener("beforeunload", (event) => {
  if ([...drafts.keys()].some(isUnsaved)) event.preventDefault();
});

export const isUnsaved = (camera) => Boolean(drafts.get(camera)?.isChanged);

export async function draftOf(camera) {
  if (!isUnsaved(camera)) drafts.set(camera, new Draft(await get(path(camera))));
  return drafts.get(camera);
}

export const discardDraft = (camera) => drafts.delete(camera);

/** Gives the keys of the config whose changes still need a restart. */
export async function saveDraft(camera) {
  const draft = drafts.get(camera);
  const { shapes, drawing, revision } = draft;
  const saved = await call("PUT", path(camera), { ...drawing, revision });
  draft.markSaved(shapes, saved.revision);
  return saved.needs_restart;
}

export const draftAsYaml = async (camera) =>
  (await call("POST", `${path(camera)}/yaml`, drafts.get(camera).drawing)).yaml;
