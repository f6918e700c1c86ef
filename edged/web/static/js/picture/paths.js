// Stored paths, drawn over a picture. Each ends in a dot.

import { fill, svg } from "../dom.js";

export const pathLayer = () =>
  svg("svg.layer.paths", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });

/** `paths` are pairs of a kind, which the style sheet colours, and points. Later ones lie on top. */
export const drawPaths = (layer, paths) =>
  fill(
    layer,
    paths.map(([kind, points]) =>
      svg(
        "g",
        { "data-kind": kind },
        svg("polyline", { points: points.join(" ") }),
        svg("path", { d: `M${points.at(-1)}h0` }),
      ),
    ),
  );
