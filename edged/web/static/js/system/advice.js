// What a problem or warning means to the owner, and what to do about it.

import { number } from "../words.js";

const waiting = (count) =>
  count > 0 ? `; ${number(Number(count))} ${count == 1 ? "is" : "are"} saved and will be sent` : "";
const TRY_DOCTOR = "If it goes on, run edged doctor on the box.";

/** The first row whose pattern fits the daemon's text. `say` gets its groups and the status. */
const TABLE = [
  [/no cameras yet/, () => ["No camera is set up.", "Add one in Settings."]],
  [
    /MQTT broker.*(authori[sz]ed|password|login)/i,
    (_, { backlog }) => [
      `The broker refuses edged's login${waiting(backlog)}.`,
      "Check the user name and password under mqtt in the config.",
    ],
  ],
  [
    /^no connection to the MQTT broker/,
    (_, { backlog }) => [
      `Alarms are not reaching the broker${waiting(backlog)}.`,
      "Check that the broker is running, and that the box can reach it.",
    ],
  ],
  [
    /^(?:messages|events) do not reach (.+?): .*?(?:\((\d+) waiting\))?$/s,
    ([where, count]) => [
      `Alarms are not reaching ${where}${waiting(count)}.`,
      "Check the box's connection and the destination's address. Settings can send a test.",
    ],
  ],
  [
    /^some recipients of (.+?) missed/,
    ([where]) => [`Alarms reach only some people at ${where}.`, "Check the recipients in its URL."],
  ],
  [
    /^the action (.+?) cannot be switched/,
    ([name]) => [`${name} cannot be switched.`, "Check its relay's power and network connection."],
  ],
  [
    /^the dead man's switch/,
    () => [
      "The service that watches this box is not being told that it is alive.",
      "Check the box's connection to the internet.",
    ],
  ],
  [
    /^camera (.+?) is offline.*(certificate|fingerprint)/is,
    ([name]) => [
      `${name} is not being watched: its certificate is not the one that edged knows.`,
      "If you replaced or reset the camera, accept it as described below.",
    ],
  ],
  [
    /^camera (.+?) is offline.*(401|403|login|password)/is,
    ([name]) => [
      `${name} is not being watched: it refuses the login.`,
      "Enter its user name and password again in Settings.",
    ],
  ],
  [
    /^camera (.+?) is (?:offline|connecting|waiting)/,
    ([name]) => [
      `${name} is not being watched: no video arrives from it.`,
      "Check its power, its cable and its address. edged keeps trying.",
    ],
  ],
  [
    /^camera (.+?) drops/,
    ([name]) => [
      `The box cannot keep up with ${name}, so fast movement may be missed.`,
      "Lower the cameras' frames a second in Settings, or use their smaller streams.",
    ],
  ],
  [
    /^camera (.+?) (?:has had no frame|gets no result|has ended)/,
    ([name]) => [`${name} raises no alarms: its video is not being analysed.`, TRY_DOCTOR],
  ],
  [
    /^camera (.+?) is (?:panning|turned away)/,
    ([name]) => [
      `${name} has moved, so its lines and zones are off.`,
      "Turn it back, or check its rules against the new view.",
    ],
  ],
  [
    /^camera (.+?) does not recognise/,
    ([name]) => [
      `${name} does not recognise most of what moves, so alarms may be missed.`,
      "Tick object among its rules' labels, or aim it to see things more from the side.",
    ],
  ],
  [
    /^(?:the clips of )?camera (.+?) (?:has no clips|are cut short)/,
    ([name]) => [
      `Clips of ${name} are missing or short. Its alarms still work.`,
      "Check the camera's main stream.",
    ],
  ],
  [
    /^camera .+ is decoded in software|^Fell back to/,
    () => ["An accelerator is not in use, so the box is slower than it could be.", TRY_DOCTOR],
  ],
  [
    /MB free|no space|disk is full/i,
    () => [
      "The disk is nearly full. Alarms go on, but their pictures may not be kept.",
      "Free some space on the box.",
    ],
  ],
  [
    /not survive a restart|^cannot use |history waits|counts wait|missing from the history/,
    () => [
      "Not everything can be written to the disk, so some of it may be lost.",
      "Check that the disk has room and has not become read-only.",
    ],
  ],
  [
    /has been (?:loading its model|starting)/,
    () => ["edged is starting, and is not watching yet.", "The first start can take minutes."],
  ],
  [/memory/i, () => ["The box is short of memory.", "Stop other programs, or remove a camera."]],
  [
    /replaced|not responding|again and again|keeps trying| is stopp/,
    () => ["A part of edged has failed, and is being restarted. Alarms may be missed.", TRY_DOCTOR],
  ],
];

/** The meaning and the advice. `publisher` is that process's statistics. */
export function explain(text, publisher) {
  const [pattern, say] = TABLE.find(([pattern]) => pattern.test(text)) ?? [];
  return say?.(text.match(pattern).slice(1), publisher) ?? ["Something needs a look.", TRY_DOCTOR];
}
