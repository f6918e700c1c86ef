// The icons, each one stroked path on a grid of 24.

import { svg } from "./dom.js";

const CAMERA =
  "M3 8a2 2 0 0 1 2-2h9a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2zM16 11l5-3v8l-5-3";

const PATHS = {
  back: "M15 5l-7 7 7 7",
  bars: "M4 5h10M4 12h16M4 19h6",
  bell: "M6 16v-5a6 6 0 0 1 12 0v5l2 2H4zM10 21h4",
  camera: CAMERA,
  check: "M5 13l4 4L19 7",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  next: "M9 5l7 7-7 7",
  offline: `${CAMERA}M2 2l19 20`,
  path: "M5 19c8 0 1-7 7-7s0-7 7-7M5 19v.01M16 3l3 2-2 3",
  pin: "M8 4h8M10 4v6l-3 4h10l-3-4V4M12 14v7",
  play: "M8 5v14l11-7z",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l3-8 4 16 3-8h4",
  reload: "M20 12a8 8 0 1 1-3-6.2M18 2v5h-5",
  sliders:
    "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM9 15a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  swap: "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M9 4L4 9l5 5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.01",
};

export const drawIcon = (d) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d }));

export const icon = (name) => drawIcon(PATHS[name]);
