// Asks for the password, and logs out.

import { call, get } from "../api.js";
import { fill, html } from "../dom.js";
import { announce } from "../state.js";
import { capital } from "../words.js";

let pending = null;

// A link that works is sent on without its secret, so one that is still in the address has failed.
let staleLink = new URLSearchParams(location.search).has("login");
if (staleLink) history.replaceState(null, "", location.pathname + location.hash);

/** A hidden tab has no connection, on which it would hear of a logout. */
const otherTabs = new BroadcastChannel(location.pathname);
otherTabs.onmessage = () => announce("locked");

export async function logOut() {
  await call("POST", "logout");
  otherTabs.postMessage("logged out");
  announce("locked");
}

/** Resolves once the user is in. `why` is shown above the button. */
export function logIn(why) {
  pending ??= new Promise((resolve) => ask(resolve, why)).finally(() => (pending = null));
  return pending;
}

const howToGetALink = () => [
  "No password is set. On the box, run ",
  html("code", "edged status"),
  ", with sudo if it runs as a service, and open the link that it gives.",
];

function ask(resolve, why) {
  const password = html("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const complaint = html(
    "p.complaint",
    { role: "alert" },
    staleLink ? "That link is out of date." : why,
  );
  staleLink = false;
  const advice = html("p.advice");
  get("login").then(
    (way) => way.password || fill(advice, howToGetALink()),
    () => {},
  );
  const form = html(
    "form.login",
    { onsubmit },
    html("img", { src: "static/icon.svg", alt: "", width: 52, height: 52 }),
    html("h1", "Log in to edged"),
    advice,
    html("input", { hidden: true, autocomplete: "username", value: "edged" }), // for password managers
    html("label.field", "Password or token", password),
    complaint,
    html("button.primary", "Log in"),
  );
  document.body.append(form);
  password.focus();

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await call("POST", "login", { password: password.value });
      form.remove();
      resolve();
    } catch (refusal) {
      complaint.textContent = capital(refusal.message);
      password.select();
    }
  }
}
