// Numbers, times and events as people say them.

import { inNamedZone, inZone } from "./zone.js";

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const number = (value, digits = 0) =>
  value.toLocaleString(undefined, { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const milliseconds = (value) =>
  value === null ? "–" : `${number(value, value < 10 ? 1 : 0)} ms`;

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

const CLOCK = { hour: "numeric", minute: "2-digit", second: "2-digit" };
const DAY = { day: "numeric", month: "short" };
const DATE = { ...DAY, year: "numeric" };

export const clock = (time) => inNamedZone(time, CLOCK);

export const dateAndClock = (time) => inNamedZone(time, { ...DATE, ...CLOCK });

/** The time, and the day too unless it is today. */
export function moment(time) {
  if (Number.isNaN(new Date(time).getTime())) return "";
  if (inZone(time, DATE) === inZone(Date.now(), DATE)) return clock(time);
  return `${inZone(time, DAY)}, ${clock(time)}`;
}

/** To the minute, with the day if it is more than a day away. */
export function upcoming(time) {
  const days = (new Date(time) - Date.now()) / 86_400_000;
  const day = days > 6 ? DAY : days > 1 ? { weekday: "short" } : {};
  return inNamedZone(time, { ...day, hour: "numeric", minute: "2-digit" });
}

export function duration(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return counted(Math.floor(seconds / length), unit);
}

export const restartNote = (keys) =>
  keys.length ? `Changes to ${keys.join(", ")} need a restart.` : "";

export const attributeLabels = (thing) =>
  Object.values(thing.attributes ?? {}).map((each) => each.label);

/** Such as "Car (pickup) crossed gate". */
export function headline(event) {
  const kinds = attributeLabels(event).join(", ");
  const who = capital(event.label ?? "object") + (kinds && ` (${kinds})`);
  switch (event.type) {
    case "line":
      return `${who} crossed ${event.rule}`;
    case "zone":
      return `${who} ${event.direction === "out" ? "left" : "entered"} ${event.rule}`;
    case "loiter":
      return `${who} loitered at ${event.rule}`;
    case "occupancy":
      return `${event.count} in ${event.rule}`;
    case "object":
      return `${who} appeared`;
    case "tamper":
      return event.state === "restored" ? "View restored" : `Camera ${event.reason}`;
    default:
      return capital(
        String((event.type === "fault" && event.reason) || event.type).replaceAll("_", " "),
      );
  }
}

const SOURCES = new Map([
  ["cli", "command line"],
  ["web", "web page"],
  ["mqtt", "MQTT"],
  ["schedule", "schedule"],
  ["doubt", "last order in doubt"],
  ["signal", "signal"],
  ["systemd", "systemd"],
  ["error", "error"],
  ["board", "power cut or reset"],
]);

/** What the headline leaves out. */
export function particulars(event) {
  const seconds = event.seconds >= 1 && `${number(event.seconds)} s`;
  const rule = event.type === "object" && event.rule !== "object" && event.rule;
  return joined(
    event.camera ?? event.stage,
    SOURCES.get(event.source),
    rule,
    event.type === "line" && event.direction,
    seconds,
  );
}
