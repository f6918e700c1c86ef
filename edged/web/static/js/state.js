// What the daemon last said, and the news that views listen for.

export const state = {
  /** The answer of `api/site`: cameras and their rules. */
  site: null,
  /** The answer of `api/status`; null while the daemon cannot be reached. */
  status: null,
};

const news = new EventTarget();

export const announce = (topic, detail) => news.dispatchEvent(new CustomEvent(topic, { detail }));

/** Calls `listener` on each piece of news, until `signal` says that the view is gone. */
export const listen = (topic, signal, listener) =>
  news.addEventListener(topic, (event) => listener(event.detail), { signal });

export function update(key, value) {
  state[key] = value;
  announce(key, value);
}

/** Like `listen` for a key of `state`, but it also calls `listener` at once. */
export function follow(key, signal, listener) {
  listen(key, signal, listener);
  listener(state[key]);
}

export function every(milliseconds, signal, action) {
  const timer = setInterval(() => document.hidden || action(), milliseconds);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** Looks up a name that a user chose, which may well be "constructor". */
export const named = (table, name) =>
  table && Object.hasOwn(table, name) ? table[name] : undefined;

export const cameraStatus = (name) => named(state.status?.cameras, name);

export const cameraConfig = (name) => state.site.cameras.find((camera) => camera.name === name);
