// The site's cameras and destinations, and where it is. Each change is saved to the config at once.

import { field, form, textInput } from "../controls.js";
import { html } from "../dom.js";
import { link } from "../routes.js";
import { state } from "../state.js";
import { cameraForm, cameraList } from "./cameras.js";
import { destinationList } from "./destinations.js";
import { change } from "./list.js";

const NO_FILE = "edged is running without a config file, so nothing can be changed here.";

export function settingsView(_, signal) {
  if (!state.site.editable)
    return html("div.stack", html("h1", "Settings"), html("p.notice", NO_FILE));
  if (!state.site.cameras.length)
    return html(
      "section.card.first",
      html("header", html("h1", "Add your first camera")),
      cameraForm(null, () => location.assign(link("live"))),
    );
  return html(
    "div.stack",
    html("h1", "Settings"),
    html(
      "div.pair",
      html("div.stack", cameraList(signal), destinationList(signal)),
      html("section.card", html("header", html("h2", "Site")), siteForm()),
    ),
  );
}

function siteForm() {
  const { location, timezone, page_url } = state.site;
  const zone = textInput({ value: timezone, list: "zones", placeholder: "Europe/Berlin" });
  const [latitude, longitude] = ["latitude", "longitude"].map((key) =>
    textInput({ value: location?.[key] }),
  );
  const url = textInput({ value: page_url, inputmode: "url", placeholder: "https://…" });
  const isEdited = (input) => input.value !== input.defaultValue;

  async function save() {
    const place = [latitude, longitude].map(({ value }) => value.trim().replace(",", "."));
    if (place.some(Boolean) && !place.every((text) => text && Number.isFinite(Number(text))))
      throw new Error("give both latitude and longitude in degrees, such as 52.5 and -1.9");
    const at = place[0] ? { latitude: Number(place[0]), longitude: Number(place[1]) } : null;
    await change("PATCH", "settings", {
      timezone: isEdited(zone) ? zone.value.trim() : undefined,
      location: [latitude, longitude].some(isEdited) ? at : undefined,
      page_url: isEdited(url) ? url.value.trim() : undefined,
    });
    for (const input of [zone, latitude, longitude, url]) input.defaultValue = input.value;
  }

  return form(
    save,
    html("button.primary", "Save"),
    field("Time zone", zone, "For schedules, counts and every time that is shown."),
    html(
      "datalist",
      { id: "zones" },
      Intl.supportedValuesOf("timeZone").map((value) => html("option", { value })),
    ),
    html(
      "div.fields",
      field("Latitude", latitude, "For sunset and sunrise."),
      field("Longitude", longitude, "West is negative."),
    ),
    field("This page's address", url, "As a phone reaches it. Messages link to their event there."),
  );
}
