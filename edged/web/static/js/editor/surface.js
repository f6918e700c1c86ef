// Draws the draft over the picture, with a handle on each point of the selected shape.

import { fill, html, svg } from "../dom.js";
import { at, drawShape, shapeTag } from "../picture/shapes.js";
import { isLine } from "../types.js";

export function drawSurface(surface, draft, sketch, size) {
  const focused = surface.contains(document.activeElement) && document.activeElement.dataset.handle;
  const placed = [...draft.shapes.entries()].filter(([, shape]) => shape.points);
  const outline = ([index, shape]) =>
    drawShape(shape, size, { "data-index": index, "data-selected": index === draft.index });
  // Lines lie above areas, or they could not be picked.
  const depth = ([index, shape]) => 2 * isLine(shape.type) + (index === draft.index);
  surface.dataset.mode = sketch.type ? "drawing" : draft.selected?.points ? "selected" : "idle";
  fill(
    surface,
    svg(
      "svg",
      placed.sort((a, b) => depth(a) - depth(b)).map(outline),
      sketch.preview.length > 1 && drawShape({ type: sketch.type, points: sketch.preview }, size),
    ),
    placed.map(([, shape]) => shapeTag(shape, shape.name ?? shape.type)),
    sketch.points.map((point) => html("span.handle", { style: at(point) })),
    !sketch.type && draft.selected?.points && handles(draft.selected),
  );
  if (focused)
    (surface.querySelector(`[data-handle="${focused}"]`) ?? surface).focus({ preventScroll: true });
}

/** `point-N` moves that point; `gap-N` makes a new one after it. */
function handles({ type, points }) {
  return points.map((point, index) => {
    const next = points[index + 1] ?? (!isLine(type) && points[0]);
    const between = next && [(point[0] + next[0]) / 2, (point[1] + next[1]) / 2];
    return [
      html("button.handle", {
        "data-handle": `point-${index}`,
        style: at(point),
        "aria-label": `Point ${index + 1}`,
      }),
      between &&
        html("button.handle.gap", {
          "data-handle": `gap-${index}`,
          style: at(between),
          "aria-label": `Add a point after point ${index + 1}`,
        }),
    ];
  });
}

/** Which handle an element is, if it is one. */
export function handleOf(element) {
  const [kind, index] = element.dataset.handle?.split("-") ?? [];
  return kind && { kind, index: Number(index) };
}
