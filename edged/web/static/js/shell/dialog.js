// A modal dialog, which the browser gives a focus trap and the Escape key. Back closes it too.

import { html } from "../dom.js";
import { icon } from "../icons.js";

export function openDialog(selector, title, ...content) {
  const [mark, open] = [Math.random(), new AbortController()];
  const isOnTop = () => history.state?.dialog === mark;
  const close = html(
    "button.quiet",
    { onclick: () => dialog.close(), "aria-label": "Close" },
    icon("close"),
  );
  const dialog = html(
    `dialog${selector}`,
    {
      "aria-labelledby": "dialog-title",
      onclose() {
        open.abort();
        dialog.remove();
        if (isOnTop()) history.back();
      },
      onpointerdown: (event) => event.target === dialog && dialog.close(),
    },
    html("div.sheet", html("header", html("h2", { id: "dialog-title" }, title), close), content),
  );
  history.pushState({ dialog: mark }, "");
  addEventListener("popstate", () => isOnTop() || dialog.close(), { signal: open.signal });
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, signal: open.signal };
}
