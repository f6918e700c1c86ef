// The box's time zone, in which every time is shown, wherever the viewer is.

import { state } from "./state.js";

const HOUR_MS = 3600_000;
const formats = new Map();

function format(locale, options) {
  const timeZone = state.site?.timezone ?? undefined;
  const key = JSON.stringify([locale, timeZone, options]);
  if (!formats.has(key)) {
    try {
      formats.set(key, new Intl.DateTimeFormat(locale, { ...options, timeZone }));
    } catch {
      // A zone that is newer than the browser. The viewer's own will do, if it is named.
      const timeZoneName = options.timeZoneName ?? "short";
      formats.set(key, new Intl.DateTimeFormat(locale, { ...options, timeZoneName }));
    }
  }
  return formats.get(key);
}

/** `options` are those of `Intl.DateTimeFormat`. */
export const inZone = (time, options) => format(undefined, options).format(new Date(time));

/** With the zone's name, where the viewer's own clock would read otherwise. */
export const inNamedZone = (time, options) =>
  inZone(time, isForeign(time) ? { ...options, timeZoneName: "short" } : options);

export const isForeign = (time) => offsetAt(time) !== -60_000 * new Date(time).getTimezoneOffset();

/** Milliseconds ahead of UTC. */
export function offsetAt(time) {
  const name = format("en", { timeZoneName: "longOffset" }).format(new Date(time));
  const [, sign, hours = 0, minutes = 0] = name.match(/GMT([+-])(\d+):(\d+)/) ?? [];
  return (sign === "-" ? -1 : 1) * (hours * HOUR_MS + minutes * 60_000);
}

/** When the zone's clocks show what `wall` is in UTC; if they skip it, when they have. */
export function fromWall(wall) {
  const moments = [-24, 24].map((hours) => wall - offsetAt(wall + hours * HOUR_MS));
  return moments.find((moment) => moment + offsetAt(moment) === wall) ?? moments[0];
}

/** What the zone's clocks show, as `2030-01-31T07:15:00`. */
export const wallOf = (time) => new Date(time + offsetAt(time)).toISOString().slice(0, 19);
export const dayOf = (time) => wallOf(time).slice(0, 10);
