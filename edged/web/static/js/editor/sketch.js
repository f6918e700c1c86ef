// A shape that is being drawn: by a drag, or point by point. It fires "change".

import { isLine } from "../types.js";
import { fewestPoints } from "./points.js";

const MIDDLE_LINE = [
  [0.5, 0.3],
  [0.5, 0.7],
];

const rectangle = ([x0, y0], [x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];

export class Sketch extends EventTarget {
  #draft;

  /** The type being drawn, or null. */
  type = null;
  points = [];
  /** What the shape would be if the pointer were released, or pressed, where it is. */
  preview = [];

  constructor(draft) {
    super();
    this.#draft = draft;
  }

  get canFinish() {
    return this.points.length >= fewestPoints(this.type);
  }

  start(type) {
    this.type = type;
    this.#set([]);
  }

  cancel() {
    this.start(null);
  }

  /** Keeps the corners that have been picked, if they are enough for a shape. */
  settle() {
    if (this.canFinish) this.finish();
  }

  hover(point) {
    this.#set(this.points, [...this.points, point]);
  }

  stretch(from, to) {
    if (this.points.length) this.hover(to);
    else this.#set([], isLine(this.type) ? [from, to] : rectangle(from, to));
  }

  /** `isNear` says whether two points are too close for a hand to have meant two. */
  release(point, isNear) {
    if (!this.points.length && this.preview.length > 1) return this.finish(this.preview);
    const closes =
      this.points.length && [this.points[0], this.points.at(-1)].some((end) => isNear(end, point));
    if (!closes) this.#set([...this.points, point]);
    if (this.canFinish && (closes || isLine(this.type))) this.finish();
  }

  placeInMiddle() {
    this.finish(isLine(this.type) ? MIDDLE_LINE : rectangle([0.35, 0.35], [0.65, 0.65]));
  }

  finish(points = this.points) {
    const { type } = this;
    this.cancel();
    this.#draft.add(type, points);
  }

  #set(points, preview = points) {
    Object.assign(this, { points, preview });
    this.dispatchEvent(new Event("change"));
  }
}
