// The switch that arms one camera, or all of them, and the words for which rules are on.

import { call } from "../api.js";
import { html, refill } from "../dom.js";
import { toast } from "../shell/toast.js";
import { cameraConfig, cameraStatus, follow, named, state, update } from "../state.js";
import { capital, upcoming } from "../words.js";

/** `armed` may be null, to go back to the schedules; `camera` may be null, for all. */
export async function arm(armed, camera) {
  const answer = await call("POST", "arming", { armed, camera });
  for (const [name, arming] of Object.entries(answer))
    Object.assign(cameraStatus(name) ?? {}, arming);
  update("status", state.status);
}

export function armingSwitch(camera, signal) {
  const words = html("span");
  const onclick = () => arm(button.getAttribute("aria-checked") !== "true", camera).catch(toast);
  const label = camera === null ? "Arm every camera" : `Arm ${camera}`;
  const button = html(
    "button.switch",
    { role: "switch", "aria-label": label, onclick },
    words,
    html("i"),
  );
  const disarm = html(
    "button.disarm",
    {
      onclick: () => arm(false, camera).catch(toast),
      "aria-label": label.replace("Arm", "Disarm"),
    },
    "Disarm",
  );
  follow("status", signal, (status) => {
    const cameras =
      camera === null
        ? Object.values(status?.cameras ?? {})
        : [cameraStatus(camera)].filter(Boolean);
    const [on, tone, text] = describe(cameras);
    button.disabled = !cameras.length;
    button.dataset.tone = tone;
    button.setAttribute("aria-checked", on);
    words.textContent = text;
    disarm.hidden = on || !cameras.some((each) => each.armed);
  });
  return html("span.arming", button, disarm);
}

/** Such as "off until 22:00", with its tone. */
export function ruleState(camera, rule) {
  const { armed, until } = named(cameraStatus(camera)?.rules, rule.name) ?? {};
  if (armed === undefined) return ["idle", ""];
  if (!rule.alarm) return ["idle", "only counts"];
  return [
    armed ? "good" : "idle",
    (armed ? "on" : "off") + (until ? ` until ${upcoming(until)}` : ""),
  ];
}

export function ruleStates(camera, signal) {
  const element = html("ul.rule-states");
  follow("status", signal, () => {
    const states = (cameraConfig(camera)?.rules ?? []).map((rule) => [
      rule.name,
      ...ruleState(camera, rule),
    ]);
    refill(element, states, () =>
      states.map(
        ([name, tone, text]) => text && html("li.pill", { "data-tone": tone }, `${name}: ${text}`),
      ),
    );
  });
  return element;
}

/** Why the rules are not as their schedules say, and the way back to those. */
export function armingReason(camera, signal) {
  const element = html("div.arming-reason");
  const back = () => arm(null, camera).catch(toast);
  follow("status", signal, () => {
    const { rules = {}, arming_reason: reason } = cameraStatus(camera) ?? {};
    const isOrdered = ({ name }) => named(rules, name)?.why === "order";
    const overrides = cameraConfig(camera)?.rules.some((rule) => rule.schedule && isOrdered(rule));
    const isUnusual = Object.values(rules).some(
      ({ armed, why }) => why === "clock" || (why === "order" && !armed),
    );
    refill(element, [reason, overrides], () => [
      (overrides || isUnusual) &&
        html(
          "p",
          overrides && html("b", "A switch overrides the schedule. "),
          reason.includes("; ") ? reason : capital(reason),
        ),
      overrides && html("button", { onclick: back }, "Back to the schedule"),
    ]);
  });
  return element;
}

/** The switch is on only when every rule is, so that one tap arms everything. */
function describe(cameras) {
  if (!cameras.length) return [false, "idle", ""];
  const short = cameras.filter((each) => each.arming_state !== "armed");
  const armed = cameras.filter((each) => each.armed).length;
  if (!short.length) return [true, "good", "Armed"];
  if (short.every((each) => each.arming_in !== null))
    return [true, "warn", `Arming in ${Math.max(...short.map((each) => each.arming_in))} s`];
  if (!armed) return [false, "idle", "Disarmed"];
  const text = short.some((each) => each.armed)
    ? "Partly armed"
    : `${armed} of ${cameras.length} armed`;
  return [false, "warn", text];
}
