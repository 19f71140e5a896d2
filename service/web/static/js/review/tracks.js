// Boxes that follow an alert's things through its video.

import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { SECOND, now } from "../core/time.js";

// Frames come every 0.4 s, or slower from a slow camera. Over a longer gap the thing was lost.
const GAP_MS = 1.7 * SECOND;
const LINGER_MS = 0.25 * SECOND;
// A worker sends an open alert's points every few clips, so they trail its video.
const TRAILS_MS = 12 * SECOND;

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** A thing with no name has no number, and is taken for the one that it overlaps. */
const same = (a, b) => a.track === b.track && (a.track !== null || overlap(a.box, b.box));

/** The things at `time`, each between its places in the frames around. */
function thingsAt(frames, time) {
  const next = frames.findIndex((frame) => frame.time > time);
  const [before, after] = next < 0 ? [frames.at(-1)] : [frames[next - 1], frames[next]];
  const near = (frame) => Math.abs(frame.time - time) <= LINGER_MS;
  if (!before || !after || after.time - before.time > GAP_MS)
    return [before, after].find((frame) => frame && near(frame))?.objects ?? [];
  const share = (time - before.time) / (after.time - before.time);
  return before.objects.flatMap((thing) => {
    const later = after.objects.find((other) => same(thing, other));
    if (!later) return near(before) ? [thing] : [];
    return [{ ...thing, box: thing.box.map((edge, n) => edge + share * (later.box[n] - edge)) }];
  });
}

/** One alert's tracks, as far as they have been fetched. */
export function alertTracks(id, signal) {
  let frames = [];
  let fetchedFor;
  return {
    any: () => frames.length > 0,
    at: (time) => thingsAt(frames, time),
    /** Resolves to whether they came. They can be long, so they are not asked for in vain. */
    async fetch(alert, clip) {
      const facts = `${clip.size_bytes} ${alert.state}`;
      const trailing = alert.state === "open" && now() - Date.parse(clip.end) < TRAILS_MS;
      if (!clip.url || (facts === fetchedFor && !trailing)) return true;
      const reply = await get(path`alerts/${id}/tracks`, {}, { signal }).catch(() => null);
      if (!reply) return false;
      frames = reply.frames.map((frame) => ({ ...frame, time: Date.parse(frame.time) }));
      fetchedFor = facts;
      return true;
    },
  };
}

/** Class names beside boxes. They are not in the drawing, whose text would shrink with it. */
export function tags() {
  const picture = h("div");
  const percent = (share) => `${100 * share}%`;

  function tag({ class: name, box: [left, top, right, bottom] }) {
    // Above a bicycle or a bag it would hide the person who has it.
    const below = bottom < 0.9 && (top < 0.1 || name === "bicycle" || name === "bag");
    const element = h(below || top < 0.1 ? "span" : "span.above", name);
    element.style.top = percent(below ? bottom : top);
    if (left < 0.75) element.style.left = percent(left);
    else element.style.right = percent(1 - right);
    return element;
  }

  return {
    element: h(".layer.tags", { "aria-hidden": "true" }, picture),
    fit: (width, height) => width && picture.style.setProperty("--ratio", width / height),
    show: (things) => fill(picture, things.filter((thing) => thing.class).map(tag)),
  };
}
