// Rules and masks as drawings. Points are fractions; `size` is the drawing's, in CSS pixels.

import { html, svg } from "../dom.js";
import { coloured, isLine } from "../types.js";

const ARROW_LENGTH = 30;

export const percent = (fraction) => `${fraction * 100}%`;

export const at = ([x, y]) => ({ left: percent(x), top: percent(y) });

export const scaled = (points, [width, height]) => points.map(([x, y]) => [x * width, y * height]);

/** `shape` is a rule, or `{type: "mask", points}`. */
export function drawShape(shape, size, attributes = {}) {
  const points = scaled(shape.points, size);
  const tag = isLine(shape.type) ? "polyline" : "polygon";
  const outline = { points: points.join(" ") };
  return svg(
    "g.shape",
    { ...coloured(shape.type), ...attributes },
    svg(`${tag}.halo`, outline),
    svg(`${tag}.edge`, outline),
    isLine(shape.type) &&
      points.length > 1 && [
        arrow(points),
        [points[0], points.at(-1)].map(([cx, cy]) => svg("circle.end", { cx, cy, r: 3.5 })),
      ],
  );
}

/** The shape's name, above its highest point. */
export function shapeTag(shape, name, figures) {
  const highest = shape.points.reduce((best, point) => (point[1] < best[1] - 0.001 ? point : best));
  return tag(highest, coloured(shape.type), html("span", name), figures);
}

/** A label at a point, which keeps itself inside the picture. */
export function tag(point, { style, ...attributes }, ...text) {
  const sides = [point[0] > 0.8 && "leftwards", point[1] < 0.07 && "below"]
    .filter(Boolean)
    .join(" ");
  return html("span.tag", { ...attributes, class: sides, style: { ...style, ...at(point) } }, text);
}

/** From the middle of the longest segment, the way that is `in`: rightwards, if it runs down. */
function arrow(points) {
  const segments = points.slice(1).map((end, index) => [points[index], end]);
  const length = ([[x0, y0], [x1, y1]]) => Math.hypot(x1 - x0, y1 - y0);
  const [[x0, y0], [x1, y1]] = segments.reduce((a, b) => (length(b) > length(a) ? b : a));
  const angle = Math.atan2(x0 - x1, y1 - y0);
  const along = (distance) => [
    (x0 + x1) / 2 + distance * Math.cos(angle),
    (y0 + y1) / 2 + distance * Math.sin(angle),
  ];
  const path = {
    d: `M0 0H${ARROW_LENGTH}m-7-6l7 6-7 6`,
    transform: `translate(${along(0)}) rotate(${(angle * 180) / Math.PI})`,
  };
  const [x, y] = along(ARROW_LENGTH + 12);
  return svg(
    "g.arrow",
    svg("path.halo", path),
    svg("path.edge", path),
    svg("text", { x, y }, "in"),
  );
}
