// How the daemon is doing: its troubles, its graph, its cameras and its other processes.

import { call } from "../api.js";
import { arm } from "../cameras/arming.js";
import { html, refill } from "../dom.js";
import { icon } from "../icons.js";
import { toast } from "../shell/toast.js";
import { follow } from "../state.js";
import { capital, counted, duration, joined, milliseconds, number, restartNote } from "../words.js";
import { explain } from "./advice.js";
import { liveGraph } from "./graph.js";
import { storageCard } from "./storage.js";

export function systemView(_, signal) {
  /** A part that is redrawn from `read(status)`, and that fades while there is no status. */
  function live(selector, read, draw) {
    const element = html(selector);
    follow("status", signal, (status) => {
      element.dataset.stale = !status;
      if (status) refill(element, read(status), () => draw(read(status)));
    });
    return element;
  }

  const followSchedules = () =>
    arm(null, null).then(() => toast("Every rule follows its schedule again."), toast);
  return html(
    "div.stack",
    html(
      "div.heading",
      html("div", html("h1", "System"), live("p.faint", summary, String)),
      html(
        "div.actions",
        html("button", { onclick: followSchedules }, icon("clock"), "Arm by schedule"),
        html("button", { onclick: reload }, icon("reload"), "Reload config"),
      ),
    ),
    live("div.troubles", explained, troubles),
    html(
      "section.card",
      html("header", html("h2", "Graph"), html("small", "Dashed: results of an earlier frame")),
      liveGraph(signal),
    ),
    storageCard(signal),
    html(
      "div.pair",
      html(
        "section.card",
        html("header", html("h2", "Cameras")),
        live("div.table", cameraRows, table),
      ),
      html(
        "section.card",
        html("header", html("h2", "Processes")),
        live("div.table", processRows, table),
      ),
    ),
  );
}

function reload() {
  const done = (answer) => toast(`Reloaded. ${restartNote(answer.needs_restart)}`);
  call("POST", "reload").then(done, toast);
}

const publisher = (stages) => stages.find((stage) => stage.kind === "publish")?.statistics ?? {};

function summary({ uptime, version, events, stages }) {
  const { broker = "none", backlog } = publisher(stages);
  return joined(
    `edged ${version}`,
    `up for ${duration(uptime)}`,
    counted(events.raised, "event"),
    broker === "none" ? "no broker" : `broker ${broker}`,
    backlog > 0 && `${number(backlog)} in the outbox`,
  );
}

const explained = ({ problems, warnings, stages }) =>
  Object.entries({ bad: problems, warn: warnings }).flatMap(([tone, texts]) =>
    texts.map((text) => [tone, ...explain(text, publisher(stages)), text]),
  );

const troubles = (rows) =>
  rows.map(([tone, meaning, advice, text]) =>
    html(
      "div.notice",
      { "data-tone": tone },
      icon("warning"),
      html("div", html("p", html("b", meaning), ` ${advice}`), html("small", capital(text))),
    ),
  );

const cameraRows = ({ cameras }) => [
  ["Camera", "State", "fps", "Delay", "Dropped"],
  ...Object.entries(cameras).map(([name, camera]) => [
    name,
    { tone: camera.healthy ? "good" : "bad", text: camera.state },
    number(camera.fps, 1),
    milliseconds(camera.state === "online" ? camera.delay_ms : null),
    number(camera.frames_dropped),
  ]),
];

const processRows = ({ stages, sides }) => [
  ["Process", "State", "PID", "Restarts"],
  ...[...stages, ...sides].map((worker) => [
    worker.name,
    { tone: worker.state === "running" ? "good" : "bad", text: worker.state },
    String(worker.pid ?? "–"),
    number(worker.restarts),
  ]),
];

function table([titles, ...rows]) {
  const cell = (value) =>
    html("td", value.tone ? html("span.pill", { "data-tone": value.tone }, value.text) : value);
  return html(
    "table",
    html(
      "thead",
      html(
        "tr",
        titles.map((title) => html("th", { scope: "col" }, title)),
      ),
    ),
    html(
      "tbody",
      rows.map(([name, ...values]) =>
        html("tr", html("th", { scope: "row" }, name), values.map(cell)),
      ),
    ),
  );
}
