// What the pointer and the keys can do to a shape's points.

import { isLine } from "../types.js";
import { tidyPoint } from "./draft.js";

export const fewestPoints = (type) => (isLine(type) ? 2 : 3);

export const withPoint = (points, index, point) =>
  points.map((each, at) => (at === index ? tidyPoint(point) : each));

export function withPointAfter(points, index) {
  const [[x0, y0], [x1, y1]] = [points[index], points[(index + 1) % points.length]];
  return [
    ...points.slice(0, index + 1),
    tidyPoint([(x0 + x1) / 2, (y0 + y1) / 2]),
    ...points.slice(index + 1),
  ];
}

export const withoutPoint = ({ type, points }, index) =>
  points.length > fewestPoints(type) ? points.filter((_, at) => at !== index) : points;

/** The shape keeps its form: it stops at the border. */
export function shifted(points, shift) {
  const [dx, dy] = shift.map((wanted, axis) => {
    const values = points.map((point) => point[axis]);
    return Math.min(1 - Math.max(...values), Math.max(-Math.min(...values), wanted));
  });
  return points.map(([x, y]) => tidyPoint([x + dx, y + dy]));
}
