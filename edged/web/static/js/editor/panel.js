// The list of rules and masks, with the selected one's form opened beneath it.

import { fill, html, refill } from "../dom.js";
import { drawnType, ruleType, typeSymbol } from "../types.js";
import { ruleForm } from "./form.js";

export function shapeList(draft, signal) {
  const list = html("ul.shapes");
  let reshaped = 0;

  function row(shape, index) {
    const open = index === draft.index;
    const onclick = () => draft.select(open ? -1 : index);
    return html(
      "li",
      html(
        "button.row",
        { "aria-expanded": open, "data-row": index, onclick },
        typeSymbol(shape.type),
        html("b"),
        html("small", drawnType(shape.type).title),
      ),
      open && html("div.form", ruleForm(draft)),
    );
  }

  // Typing in the form must not redraw it, so only a change of its layout does.
  function draw() {
    const focused = list.contains(document.activeElement) && document.activeElement;
    refill(list, [draft.shapes.map((shape) => shape.type), draft.index, reshaped], () =>
      draft.shapes.map(row),
    );
    list.querySelectorAll(".row b").forEach((name, index) => {
      const shape = draft.shapes[index];
      fill(name, shape.name ?? (ruleType(shape.type) ? "(no name)" : shape.type));
    });
    if (!focused || focused.isConnected) return;
    const same = focused.name
      ? `[name="${CSS.escape(focused.name)}"]`
      : `[data-row="${focused.dataset.row ?? 0}"]`;
    list.querySelector(same)?.focus({ preventScroll: true });
  }

  function drawAnew() {
    reshaped += 1;
    draw();
  }

  draft.addEventListener("change", draw, { signal });
  draft.addEventListener("reshaped", drawAnew, { signal });
  draw();
  return list;
}
