// The bar at the top: where you are, whether all is well, and the switch that arms the node.

import { armingSwitch } from "../cameras/arming.js";
import { outage } from "../connection.js";
import { html, refill } from "../dom.js";
import { icon } from "../icons.js";
import { link } from "../routes.js";
import { follow, listen, state } from "../state.js";
import { counted } from "../words.js";
import { logOut } from "./login.js";
import { toast } from "./toast.js";

const TABS = [
  { title: "Live", symbol: "camera", views: ["live", "camera", "edit"] },
  { title: "Events", symbol: "bell", views: ["events"] },
  { title: "Timeline", symbol: "path", views: ["timeline"] },
  { title: "Counts", symbol: "bars", views: ["counts"] },
  { title: "System", symbol: "pulse", views: ["system"] },
  { title: "Settings", symbol: "sliders", views: ["settings"] },
];

export function header() {
  const { node } = state.site;
  document.title = `${node} · edged`;
  return html(
    "header.top",
    html(
      "a.brand",
      { href: link("live") },
      html("img", { src: "static/icon.svg", alt: "", width: 28, height: 28 }),
      html("b", "edged"),
      html("span", node),
    ),
    html("nav", { "aria-label": "Views" }, TABS.map(tab)),
    health(),
    armingSwitch(null),
    html(
      "button.quiet",
      { onclick: () => logOut().catch(toast), "aria-label": "Log out", title: "Log out" },
      icon("leave"),
    ),
  );
}

function tab({ title, symbol, views }) {
  const anchor = html("a", { href: link(views[0]) }, icon(symbol), title);
  listen("route", undefined, (view) =>
    anchor.setAttribute("aria-current", views.includes(view) && "page"),
  );
  return anchor;
}

function health() {
  const anchor = html("a.health", { href: link("system") });
  follow("status", undefined, (status) => {
    const [tone, text] = verdict(status);
    refill(anchor, text, () => html("span.pill", { "data-tone": tone }, text));
  });
  return anchor;
}

function verdict(status) {
  if (!status) return outage ? ["bad", "No contact"] : ["idle", "Connecting"];
  if (status.problems.length) return ["bad", counted(status.problems.length, "problem")];
  if (!status.healthy) return ["idle", "Starting"];
  return status.warnings.length
    ? ["warn", counted(status.warnings.length, "warning")]
    : ["good", "Healthy"];
}
