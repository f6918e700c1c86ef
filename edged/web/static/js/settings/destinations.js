// Where messages go: adds a destination, tests it, and shows when it last worked.

import { call, get } from "../api.js";
import { chip, chipGroup, field, form, textInput } from "../controls.js";
import { html, refill } from "../dom.js";
import { toast } from "../shell/toast.js";
import { every, listen, named, state } from "../state.js";
import { capital, joined, moment } from "../words.js";
import { change, listCard, listRow, newName } from "./list.js";

const REFRESH_MS = 5000;
const TEST_MS = 100_000;
const URL_HINT =
  "An Apprise URL, such as ntfys://ntfy.sh/TOPIC or tgram://TOKEN/CHAT. It is never shown again.";

const path = (name) => `notify/${encodeURIComponent(name)}`;

export function destinationList(signal) {
  const list = html("ul.entries");
  let destinations = [];
  const formOf = (entry, done) => destinationForm(entry, destinations, done);

  async function load() {
    ({ destinations } = await get("notify").catch(() => ({ destinations })));
    const publisher = state.status?.stages.find(({ kind }) => kind === "publish");
    const problem = ({ name }) => named(publisher?.statistics, `notify.${name}`)?.problem;
    refill(list, [destinations, destinations.map(problem)], () => [
      destinations.map((each) => row(each, problem(each))),
      !destinations.length && html("li.faint", "Add one to get alarms on your phone."),
    ]);
  }

  async function test(name, button) {
    button.disabled = true;
    try {
      const { results } = await call("POST", `${path(name)}/test`, undefined, TEST_MS);
      const text = results.map((result) => capital(result.text)).join("\n");
      toast(results.some(({ verdict }) => verdict === "failed") ? new Error(text) : text);
    } catch (refusal) {
      toast(refusal);
    }
    button.disabled = false;
    load();
  }

  function row(entry, problem) {
    const { name, service, cameras, rules, labels, types, scheduled, last_sent } = entry;
    const filters = [cameras, rules, labels, types].map((names) => names.join(", "));
    const details = [
      html("small", joined(service, ...filters, scheduled && "by schedule")),
      html("small", last_sent ? `Last worked: ${moment(last_sent)}` : "Has not had a message yet"),
      problem && html("small.notable", capital(problem)),
    ];
    const onclick = ({ currentTarget }) => test(name, currentTarget);
    const button = html("button", { onclick, "aria-label": `Test ${name}` }, "Test");
    return listRow(entry, path(name), formOf, details, button);
  }

  listen("site", signal, load);
  every(REFRESH_MS, signal, load);
  load();
  return listCard("Destinations", "destination", formOf, list);
}

function destinationForm(entry, others, done) {
  const name = textInput({ required: true, placeholder: "phone" });
  const url = textInput({ required: !entry, inputmode: "url", placeholder: entry && "unchanged" });
  const changes = {};
  const filter = (key, values) =>
    chipGroup(
      `${capital(key)} (none means all)`,
      values,
      entry?.[key] ?? [],
      (chosen) => (changes[key] = chosen),
    );
  async function save() {
    const typed = { ...changes, url: url.value.trim() || undefined };
    await change("PUT", path(entry?.name ?? newName(name, others)), typed);
    done();
  }
  return form(
    save,
    html("button.primary", "Save"),
    !entry && field("Name", name),
    field("URL", url, URL_HINT),
    filter(
      "cameras",
      state.site.cameras.map((camera) => camera.name),
    ),
    filter("labels", state.site.labels),
    html(
      "div.chips",
      chip("Send pictures", {
        checked: entry?.pictures ?? true,
        onchange: ({ target }) => (changes.pictures = target.checked),
      }),
    ),
  );
}
