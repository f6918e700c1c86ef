// The switch that arms one camera, or all of them, and the line that says why a rule is off.

import { call } from "../api.js";
import { html } from "../dom.js";
import { toast } from "../shell/toast.js";
import { cameraStatus, follow, state, update } from "../state.js";
import { capital } from "../words.js";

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
  });
  return button;
}

/** Why the camera's rules are as they are, and until when. Plain "armed" needs no line. */
export function armingReason(camera, signal) {
  const element = html("p.arming-reason");
  follow("status", signal, () => {
    const reason = cameraStatus(camera)?.arming_reason ?? "armed";
    element.hidden = reason === "armed";
    element.textContent = reason.includes("; ") ? reason : capital(reason);
  });
  return element;
}

/** While an order silences any rule the switch is off, so that one tap arms everything. */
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
  return [!short.some((each) => each.silenced.length), "warn", text];
}
