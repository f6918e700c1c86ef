// The drawing tools, and the line that says what to do next.

import { html, refill } from "../dom.js";
import { coloured, drawnType, drawnTypes, isLine, typeIcon } from "../types.js";

export function toolbar(surface, draft, sketch, signal) {
  function choose(type) {
    const { shape } = drawnType(type);
    const putDown = sketch.type === type || !shape;
    sketch.settle();
    sketch.start(putDown ? null : type);
    if (!shape) return draft.add(type);
    draft.select(-1);
    if (!putDown) surface.focus({ preventScroll: true });
  }

  const buttons = Object.entries(drawnTypes()).map(([type, { title, about }]) =>
    html(
      "button.tool",
      { ...coloured(type), title: about, onclick: () => choose(type) },
      typeIcon(type),
      title,
    ),
  );
  const draw = () =>
    buttons.forEach((button) =>
      button.setAttribute("aria-pressed", button.dataset.type === sketch.type),
    );
  sketch.addEventListener("change", draw, { signal });
  draw();
  return html("div.tools", { role: "group", "aria-label": "Add" }, buttons);
}

export function guide(draft, sketch, signal) {
  const element = html("footer.guide", { "aria-live": "polite" });
  const draw = () =>
    refill(element, [advice(draft, sketch), sketch.canFinish], () => [
      html("p.faint", advice(draft, sketch)),
      sketch.canFinish && html("button.primary", { onclick: () => sketch.finish() }, "Finish"),
      sketch.type && html("button", { onclick: () => sketch.cancel() }, "Cancel"),
    ]);
  for (const source of [draft, sketch]) source.addEventListener("change", draw, { signal });
  draw();
  return element;
}

function advice(draft, { type, points }) {
  if (isLine(type))
    return "Drag across the path that feet or wheels take, or pick the two ends. Enter puts it in the middle.";
  if (type && points.length) return "Pick the next corner. Pick the first one again to finish.";
  if (type) return "Drag a rectangle, or pick the corners in turn. Enter puts it in the middle.";
  if (!draft.selected?.points) return "Choose what to draw, or pick a shape to change it.";
  return "Drag the shape or its points, or use the arrow keys. A small dot adds a point; a double tap removes one.";
}
