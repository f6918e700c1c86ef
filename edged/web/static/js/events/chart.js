// Events per hour, as bars. Choosing a bar narrows the list to that hour.

import { get } from "../api.js";
import { fill, html } from "../dom.js";
import { every, listen } from "../state.js";
import { counted, number } from "../words.js";
import { inZone, offsetAt } from "../zone.js";

export const HOUR = 3600;

const hourName = (start) => inZone(start * 1000, { hour: "numeric" });

/** `span` gives the first and last moment as they now are; `chosen` is an hour's start. */
export function hourChart({ filter, span, title, chosen, onchoose }, signal) {
  const total = html("span.faint");
  const bars = html("div.bars");

  async function load() {
    const { since, until } = span();
    const utc_offset = offsetAt(since * 1000) / 1000;
    const answer = await get("events/counts", { ...filter, since, until, utc_offset }).catch(
      () => null,
    );
    if (!answer) return;
    const counts = new Map(answer.hours.map(({ start, count }) => [start, count]));
    const starts = Array.from(
      { length: Math.ceil((until - since) / HOUR) },
      (_, index) => since + index * HOUR,
    );
    const focused = [...bars.children].indexOf(document.activeElement);
    fill(
      bars,
      starts.map((start) => bar(start, counts.get(start) ?? 0, Math.max(1, ...counts.values()))),
    );
    bars.children[focused]?.focus();
    const shown = chosen ? [counts.get(chosen) ?? 0] : [...counts.values()];
    total.textContent = counted(
      shown.reduce((sum, count) => sum + count, 0),
      "event",
    );
  }

  function bar(start, count, most) {
    const label = `${hourName(start)}: ${counted(count, "event")}`;
    const attributes = {
      title: label,
      "aria-label": label,
      "aria-pressed": start === chosen,
      disabled: !count && start !== chosen,
      onclick: () => onchoose(start === chosen ? null : start),
    };
    return html(
      "button.bar",
      attributes,
      html(
        "i",
        { style: { height: `${(100 * count) / most}%` } },
        count > 0 && html("b", number(count)),
      ),
      html("small", hourName(start)),
    );
  }

  listen("history", signal, load);
  every(60_000, signal, load);
  load();
  return html("section.card.chart", html("header", html("h2", title), total), bars);
}
