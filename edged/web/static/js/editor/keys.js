// Editing by keyboard. The keys act on the focused point, or else on the selected shape.

import { shifted, withoutPoint, withPoint, withPointAfter } from "./points.js";
import { handleOf } from "./surface.js";

const STEP = 0.005;
const LONG_STEP = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function followKeys(surface, draft, sketch, signal) {
  function whileDrawing({ key, target }) {
    if (key === "Escape") return () => sketch.cancel();
    if (key !== "Enter" || target !== surface) return null;
    return () => (sketch.canFinish ? sketch.finish() : sketch.placeInMiddle());
  }

  function onSelected({ key, shiftKey, target }) {
    const shape = draft.selected;
    const { kind, index } = handleOf(target) || {};
    if (key === "Escape") return () => draft.select(-1);
    // Backspace is all that a Mac has, but elsewhere it is often pressed for "back".
    const onSurface = surface.contains(target);
    if (key === "Backspace" ? onSurface : key === "Delete" && (onSurface || target.dataset.row)) {
      return () =>
        kind === "point" ? draft.change({ points: withoutPoint(shape, index) }) : draft.remove();
    }
    if (kind === "gap" && (key === "Enter" || key === " ")) {
      return () => draft.change({ points: withPointAfter(shape.points, index) });
    }
    if (!ARROWS[key] || !shape.points || !onSurface) return null;
    const shift = ARROWS[key].map((sign) => sign * (shiftKey ? LONG_STEP : STEP));
    const points =
      kind === "point"
        ? withPoint(shape.points, index, shifted([shape.points[index]], shift)[0])
        : shifted(shape.points, shift);
    return () => draft.change({ points }, `arrows ${kind} ${index}`);
  }

  function actionOf(event) {
    if (event.target.closest("input, select, dialog")) return null;
    if (event.ctrlKey || event.metaKey) return event.key === "z" && (() => draft.undo());
    if (event.altKey) return null;
    return sketch.type ? whileDrawing(event) : draft.selected && onSelected(event);
  }

  document.addEventListener(
    "keydown",
    (event) => {
      const action = actionOf(event);
      if (!action) return;
      event.preventDefault();
      action();
    },
    { signal },
  );
}
