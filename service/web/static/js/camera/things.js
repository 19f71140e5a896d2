// What the camera recognises in its live picture: boxes, classes, and the point that rules go by.

import { fill, h, refiller, svg } from "../core/dom.js";
import { whatItSaw } from "../review/labels.js";
import { tags } from "../review/tracks.js";
import { overlay, rectangles } from "../ui/boxes.js";

/** A line of no length, whose round cap is a dot of the same size in any picture. */
const foot = ({ box: [left, , right, bottom] }) =>
  svg("path.foot-point", { d: `M${(left + right) / 2} ${bottom}h0` });

function wordsFor(objects) {
  if (!objects) return "The object detector is not running, so nothing is recognised.";
  return `Recognised: ${whatItSaw({ objects }) || "nothing"}.`;
}

export function liveThings() {
  const [boxes, names] = [overlay(".boxes", { "aria-hidden": "true" }), tags()];
  const words = h("p.hint.recognised");
  const rewords = refiller(words);
  function show({ canvas, objects }, live) {
    const things = (live && objects) || [];
    for (const { fit } of [boxes, names]) fit(canvas.width, canvas.height);
    fill(boxes.shares, rectangles(things.map((thing) => thing.box)), things.map(foot));
    names.show(things);
    const text = live ? wordsFor(objects) : "No live picture.";
    rewords(text, () => text);
  }
  return { layers: [boxes.element, names.element], words, show };
}
