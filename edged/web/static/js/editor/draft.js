// A camera's rules and masks while they are edited, with undo. It fires "change" and "undone".

import { startingKeys } from "../types.js";

const MAX_UNDO = 200;
const DECIMALS = 3;

const tidy = (value) => Number(Math.min(1, Math.max(0, value)).toFixed(DECIMALS));

export const tidyPoint = ([x, y]) => [tidy(x), tidy(y)];

export class Draft extends EventTarget {
  #saved;
  #past = [];
  #lastGesture = null;

  /** Rules, with every key that they came with, and masks as `{type: "mask", points}`. */
  shapes;
  /** The version of the config file that this started from; empty if there is no file. */
  revision;
  index = -1;

  constructor({ rules, masks, revision }) {
    super();
    this.shapes = [...rules, ...masks.map((points) => ({ type: "mask", points }))];
    this.revision = revision;
    this.#saved = JSON.stringify(this.shapes);
  }

  get selected() {
    return this.shapes[this.index];
  }

  get isChanged() {
    return JSON.stringify(this.shapes) !== this.#saved;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get rulesAndMasks() {
    return {
      rules: this.shapes.filter((shape) => shape.type !== "mask"),
      masks: this.shapes.filter((shape) => shape.type === "mask").map((shape) => shape.points),
    };
  }

  select(index) {
    this.#lastGesture = null;
    this.#show(this.shapes, index);
  }

  add(type, points) {
    const shape = {
      name: type === "mask" ? undefined : this.#freeName(type),
      type,
      points,
      ...startingKeys(type),
    };
    this.#commit([...this.shapes, shape], this.shapes.length);
  }

  /** An undefined value removes its key. Changes that share a `gesture` are undone as one. */
  change(changes, gesture = null) {
    const shapes = this.shapes.map((shape, index) =>
      index === this.index ? { ...shape, ...changes } : shape,
    );
    this.#commit(shapes, this.index, gesture);
  }

  remove() {
    this.#commit(
      this.shapes.filter((_, index) => index !== this.index),
      -1,
    );
  }

  undo() {
    this.#lastGesture = null;
    if (!this.canUndo) return;
    this.#show(...this.#past.pop());
    this.dispatchEvent(new Event("undone"));
  }

  #commit(shapes, index, gesture = null) {
    if (!gesture || gesture !== this.#lastGesture)
      this.#past = [...this.#past.slice(-MAX_UNDO), [this.shapes, this.index]];
    this.#lastGesture = gesture;
    this.#show(shapes, index);
  }

  #show(shapes, index) {
    Object.assign(this, { shapes, index });
    this.dispatchEvent(new Event("change"));
  }

  #freeName(type) {
    for (let count = 1; ; count++) {
      const name = count === 1 ? type : `${type}-${count}`;
      if (!this.shapes.some((shape) => shape.name?.toLowerCase() === name)) return name;
    }
  }
}
