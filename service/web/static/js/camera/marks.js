// How shapes look over the picture: outlines in its shares, and what keeps its size in pixels.

import { clamp, svg } from "../core/dom.js";

export const WAYS = { left: [-1, 0], right: [1, 0], up: [0, -1], down: [0, 1] };

const NAME_PX = 13;
const ARROW = "M-30 0H30M18-10L30 0L18 10";

export const middle = ([x, y], [otherX, otherY]) => [(x + otherX) / 2, (y + otherY) / 2];

export function outline({ kind, corners }, attributes, title) {
  const points = corners.join(" ");
  const tip = title && svg("title", title);
  if (kind !== "line") return svg(`polygon.${kind}`, { points, ...attributes }, tip);
  const strokes = [svg("polyline.reach", { points }), svg("polyline", { points })];
  return svg("g.line", attributes, strokes, tip);
}

/** For a picture of `width` by `height` units, of which `pixel` make one on the screen. */
export function marksOn({ width, height }, pixel) {
  const at = ([x, y], more = "") => `translate(${x * width} ${y * height}) scale(${pixel})${more}`;
  return {
    dot: (look, corner, attributes) =>
      svg(
        `g.${look}`,
        { transform: at(corner), ...attributes },
        svg("circle.reach", { r: 16 }),
        svg("circle", { r: look === "corner" ? 6 : 4 }),
      ),
    /** Over the shape's highest corner, and inside the picture. */
    name({ kind, name, corners }) {
      const [x, y] = corners.toSorted((a, b) => a[1] - b[1] || a[0] - b[0])[0];
      const place = [clamp(x, 0.01, 0.99), Math.max(y, (2 * NAME_PX * pixel) / height)];
      const attributes = { y: -9, "font-size": NAME_PX, "text-anchor": x > 0.8 && "end" };
      return svg(`text.${kind}`, { transform: at(place), ...attributes }, name);
    },
    arrow({ corners }, way) {
      const [x, y] = WAYS[way];
      const transform = at(middle(...corners), ` matrix(${x} ${y} ${-y} ${x} 0 0)`);
      return svg("path.arrow.line", { d: ARROW, transform, "data-toward": way });
    },
  };
}
