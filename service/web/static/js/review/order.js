// The queue's order, and which stretches of it have been fetched.
//
// An alert's place is a text that sorts as the list does, and that the API takes as a cursor.

import { cameras, refreshCameras } from "../core/cameras.js";

export const BOTTOM = "";
export const TOP = "~";

const padded = (number) => String(number).padStart(18, "0");

function microseconds(time) {
  const fraction = time.match(/\.(\d+)/)?.[1] ?? "";
  return Math.floor(Date.parse(time) / 1000) + fraction.padEnd(6, "0");
}

export const placeOf = ({ start, number }, by) =>
  `${padded(by === "start" ? microseconds(start) : 0)}_${padded(number)}`;

/**
 * By number, a new alert is on top even after the clock was set back. But replayed alerts are
 * numbered as their recordings were read, so a list that may hold some goes by time.
 */
export async function orderFor(camera, signal) {
  if (!cameras.heardAt) await refreshCameras(signal);
  const replayed = ({ id, recorded }) => recorded && (!camera || id === camera);
  return [...cameras.byId.values()].some(replayed) ? "start" : "number";
}

/** Ranges of places that have been fetched whole. A link to an old alert leaves a gap. */
export function fetchedRanges() {
  let ranges = [];
  return {
    around: (place) => ranges.find(({ low, high }) => low <= place && place <= high),
    add(...ends) {
      const [low, high] = ends.sort();
      const joined = ranges.filter((each) => each.low <= high && low <= each.high);
      ranges = ranges.filter((each) => !joined.includes(each));
      const places = [low, high, ...joined.flatMap((each) => [each.low, each.high])].sort();
      ranges.push({ low: places[0], high: places.at(-1) });
    },
  };
}
