// One camera, large, with its layers, its rules' figures and its latest events.

import { chip } from "../controls.js";
import { html, refill } from "../dom.js";
import { isUnsaved } from "../editor/drafts.js";
import { latestEvents } from "../events/latest.js";
import { icon } from "../icons.js";
import { reading } from "../picture/overlay.js";
import { Player } from "../picture/player.js";
import { link } from "../routes.js";
import { cameraConfig, cameraStatus, follow, state } from "../state.js";
import { typeSymbol } from "../types.js";
import { joined, number } from "../words.js";
import { armingReason, armingSwitch, ruleState } from "./arming.js";

const LAYERS = { boxes: "Boxes", trails: "Trails", rules: "Rules", debug: "Motion and tiles" };
const hiddenLayers = new Set(["debug"]);

export function cameraView({ camera: name }, signal) {
  const player = new Player(name, signal);
  const oneOfSeveral = state.site.cameras.length > 1;
  return html(
    "div.split",
    html(
      "div.stack",
      html(
        "section.card.camera.large",
        html(
          "header",
          oneOfSeveral &&
            html(
              "a.button.quiet",
              { href: link("live"), "aria-label": "All cameras" },
              icon("back"),
            ),
          html("h1", name),
          frameRate(name, signal),
          oneOfSeveral && armingSwitch(name, signal),
          html("a.button", { href: link("edit", { camera: name }) }, icon("edit"), "Edit rules"),
        ),
        armingReason(name, signal),
        unsavedNote(name),
        player.element,
        layerSwitches(player),
      ),
      ruleFigures(name, signal),
    ),
    html("aside", latestEvents({ camera: name }, signal)),
  );
}

export function frameRate(name, signal) {
  const element = html("span.faint.rate");
  follow("status", signal, () => {
    const status = cameraStatus(name);
    element.textContent = status?.healthy ? `${number(status.fps, 1)} fps` : "";
  });
  return element;
}

export const unsavedNote = (camera) =>
  isUnsaved(camera) &&
  html(
    "div.arming-reason",
    html("p.notable", "Your changes to this camera's rules are not saved."),
    html("a.button", { href: link("edit", { camera }) }, "Go on editing"),
  );

function layerSwitches(player) {
  const legend = html(
    "span.legend",
    html("i.motion"),
    "changed",
    html("i.tile"),
    "shown to the detector",
  );
  const apply = () => {
    player.element.dataset.hidden = [...hiddenLayers].join(" ");
    legend.hidden = hiddenLayers.has("debug");
  };
  const layerChip = ([layer, title]) => {
    const onchange = ({ target }) => {
      hiddenLayers[target.checked ? "delete" : "add"](layer);
      apply();
    };
    return chip(title, { checked: !hiddenLayers.has(layer), onchange });
  };
  apply();
  return html(
    "footer.chips",
    { role: "group", "aria-label": "Layers" },
    Object.entries(LAYERS).map(layerChip),
    legend,
  );
}

function ruleFigures(camera, signal) {
  const list = html("div.figures");
  follow("status", signal, () => {
    const rules = cameraConfig(camera)?.rules ?? [];
    const readings = cameraStatus(camera)?.readings;
    refill(list, [rules, rules.map((rule) => ruleState(camera, rule))], () =>
      rules.length ? rules.map((rule) => ruleCard(camera, rule)) : noRules(),
    );
    list
      .querySelectorAll("output")
      .forEach((output, index) => (output.value = reading(rules[index], readings)));
  });
  return list;
}

const ruleCard = (camera, rule) =>
  html(
    "a.card.figure",
    { href: link("events", { camera, rule: rule.name }) },
    typeSymbol(rule.type),
    html(
      "span.lines",
      html("b", rule.name),
      html("small", joined(rule.type, rule.labels?.join(", "))),
      html("small.state", { "data-tone": ruleState(camera, rule)[0] }, ruleState(camera, rule)[1]),
    ),
    html("output", { "aria-live": "off" }),
  );

const noRules = () =>
  html(
    "p.faint",
    "With no rules, each object is reported once. Choose Edit rules to draw a line or a zone.",
  );
