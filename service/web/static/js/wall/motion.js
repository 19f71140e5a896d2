// Where things probably are. They are recognised up to two seconds after the video shows them.

import { clamp } from "../core/dom.js";

// About how far the screen is behind the camera.
const VIDEO_DELAY_S = 0.4;
const GUESS_FOR_S = 2.5;
const FORGET_AFTER_S = 6;

const seconds = () => performance.now() / 1000;
const middle = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];

/** Each thing goes on as it moved between its last two sightings. */
export function movingThings() {
  let things = null;
  let seenAt = -Infinity;
  return {
    hear({ objects, age_s: ageS }) {
      const at = seconds() - ageS;
      const step = Math.max(at - seenAt, 0.5);
      things = objects?.map((thing) => {
        const before = step < FORGET_AFTER_S && things?.find(({ track }) => track === thing.track);
        const from = middle((before || thing).box);
        return { ...thing, speed: middle(thing.box).map((to, n) => (to - from[n]) / step) };
      });
      seenAt = at;
    },
    /** Null if nothing has been looked for lately. */
    now() {
      const age = seconds() - seenAt;
      if (!things || age > FORGET_AFTER_S) return null;
      const ahead = clamp(age - VIDEO_DELAY_S, 0, GUESS_FOR_S);
      return things
        .map(({ box, speed, ...thing }) => ({
          ...thing,
          box: box.map((edge, n) => clamp(edge + ahead * speed[n % 2], 0, 1)),
        }))
        .filter(({ box }) => box[0] < box[2] && box[1] < box[3]);
    },
  };
}
