// Line drawings on a grid of 24.

import { svg } from "../core/dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const BELL = "M6 17v-6a6 6 0 0 1 12 0v6l2 1H4zM10 21h4";
const CAMERA = "M3 7h13v11H3zM16 11l5-3v9l-5-3";
const SHIELD = "M12 3l8 3v6c0 4-3 8-8 9c-5-1-8-5-8-9V6z";
const SPEAKER = "M4 9h4l5-4v14l-5-4H4z";
const SLASH = "M3 3l18 18";

const PATHS = {
  add: "M12 5v14M5 12h14",
  alert: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  armed: `${SHIELD}M9 12l2 2 4-4`,
  back: "M15 5l-7 7 7 7",
  bell: BELL,
  camera: CAMERA,
  check: "M5 13l4 4L19 7",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  disarmed: SHIELD + SLASH,
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  expand: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  forward: "M9 5l7 7-7 7",
  info: `${RING}M12 11v5M12 8v.1`,
  learn: "M4 20v-4M9 20v-8M14 20V9M19 20V4",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  live: "M3 12h4l3-7 4 14 3-7h4",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  minus: "M5 12h14",
  muted: BELL + SLASH,
  offline: CAMERA + SLASH,
  pause: "M8 5v14M16 5v14",
  play: "M7 4l13 8-13 8z",
  review: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  search: "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l5 5",
  settings:
    "M4 7h9M17 7h3M4 17h3M11 17h9M13 7a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 17a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  silent: `${SPEAKER}M17 9l5 6M22 9l-5 6`,
  sound: `${SPEAKER}M16 9a4 4 0 0 1 0 6M18.5 6a8 8 0 0 1 0 12`,
  tamper: `M2 12c5-8 15-8 20 0c-5 8-15 8-20 0${SLASH}`,
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M8 5L3 10l5 5M3 10h12a5 5 0 0 1 0 10h-4",
  unplugged: `M2 9c6-5 14-5 20 0M6 13c4-3 8-3 12 0M12 18v.1${SLASH}`,
  wall: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
