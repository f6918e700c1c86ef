// A camera's rules, masks and privacy zones while they are edited, with undo.
// It fires "change", and "reshaped" when the form has to be built again.

import { ruleType, startingKeys } from "../types.js";

const MAX_UNDO = 200;
const DECIMALS = 3;
const LISTS = ["rules", "masks", "privacy"];
/** Follows a shape through its changes. As a symbol, it is left out of JSON. */
const IDENTITY = Symbol();

const tidy = (value) => Number(Math.min(1, Math.max(0, value)).toFixed(DECIMALS));
export const tidyPoint = ([x, y]) => [tidy(x), tidy(y)];

export const listOf = ({ type }) => ({ mask: "masks", privacy: "privacy" })[type] ?? "rules";
const within = (list, shapes) => shapes.filter((shape) => listOf(shape) === list);
const identified = (shape) => ({ ...shape, [IDENTITY]: Symbol() });

export class Draft extends EventTarget {
  /** The shapes as the file has them, in its order. */
  #saved;
  #past = [];
  #lastGesture = null;
  /** Rules, with every key that they came with, and the others as `{type, points}`. */
  shapes;
  /** The version of the drawing that this started from; empty if there is no file. */
  revision;
  index = -1;

  constructor({ rules, masks, privacy, revision }) {
    super();
    const areas = (type, polygons) => polygons.map((points) => ({ type, points }));
    const shapes = [...rules, ...areas("mask", masks), ...areas("privacy", privacy)];
    this.#saved = this.shapes = shapes.map(identified);
    this.revision = revision;
  }

  get selected() {
    return this.shapes[this.index];
  }

  get isChanged() {
    const text = (shapes) => JSON.stringify(LISTS.map((list) => within(list, shapes)));
    return text(this.shapes) !== text(this.#saved);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  /** As the API takes it. The origins let a changed item keep its comments in the file. */
  get drawing() {
    const byList = (read) =>
      Object.fromEntries(LISTS.map((list) => [list, within(list, this.shapes).map(read)]));
    return {
      ...byList((shape) => (ruleType(shape.type) ? shape : shape.points)),
      origins: byList((shape) => this.#origin(shape)),
    };
  }

  /** The name that the selected rule has in the file, if it is there. */
  get savedName() {
    return this.#saved.find((shape) => shape[IDENTITY] === this.selected?.[IDENTITY])?.name;
  }

  /** `shapes` are those that were sent. Changes made since then stay, as unsaved ones. */
  markSaved(shapes, revision) {
    const place = (shape) => this.#origin(shape) ?? Number.MAX_SAFE_INTEGER;
    this.#saved = [...shapes].sort((a, b) => place(a) - place(b));
    this.revision = revision;
    this.#show(this.shapes, this.index);
  }

  select(index) {
    this.#lastGesture = null;
    this.#show(this.shapes, index);
  }

  add(type, points) {
    const name = ruleType(type) && this.#freeName(type);
    const shape = identified({ name, type, points, ...startingKeys(type) });
    this.#commit([...this.shapes, shape], this.shapes.length);
  }

  /** An undefined value removes its key. Changes that share a `gesture` are undone as one. */
  change(changes, gesture = null) {
    const shapes = this.shapes.map((shape, index) =>
      index === this.index ? { ...shape, ...changes } : shape,
    );
    this.#commit(shapes, this.index, gesture);
  }

  /** A change after which the form has other fields. */
  reshape(changes) {
    this.change(changes);
    this.dispatchEvent(new Event("reshaped"));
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
    this.dispatchEvent(new Event("reshaped"));
  }

  #origin(shape) {
    const saved = within(listOf(shape), this.#saved);
    const index = saved.findIndex((each) => each[IDENTITY] === shape[IDENTITY]);
    return index < 0 ? null : index;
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
