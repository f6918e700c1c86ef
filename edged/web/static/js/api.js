// Calls the JSON API. Addresses are relative, so the page works under a proxy's sub-path too.

import { announce } from "./state.js";

const PATIENCE_MS = 30_000;

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function call(method, path, body, patience = PATIENCE_MS) {
  let response;
  try {
    response = await fetch(`api/${path}`, {
      method,
      headers: body && { "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(patience),
    });
  } catch {
    throw new Refusal("there is no contact with edged", 0);
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401) announce("locked", "Your login has ended.");
  throw new Refusal(answer?.error ?? `the server answered ${response.status}`, response.status);
}

/** A query string of the parameters that have a value. A list repeats its parameter. */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([key, values]) =>
    [values].flat().map((value) => [key, value]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

export const cameraPath = (camera, ...rest) =>
  ["cameras", encodeURIComponent(camera), ...rest].join("/");

export const get = (path, parameters = {}) => call("GET", `${path}?${query(parameters)}`);
