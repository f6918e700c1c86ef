// The page's own addresses. They live in the hash, so each view can be bookmarked.

import { query } from "./api.js";

export const link = (view, parameters = {}) =>
  `#/${[view, query(parameters)].filter(Boolean).join("?")}`;

export function currentRoute() {
  const [view, search] = location.hash.replace(/^#\/?/, "").split("?");
  return { view: view || "live", parameters: Object.fromEntries(new URLSearchParams(search)) };
}

/** Changes the parameters of the view that is shown, and its address, without building it anew. */
export function revise(view, parameters, changes) {
  history.replaceState(null, "", link(view, Object.assign(parameters, changes)));
}
