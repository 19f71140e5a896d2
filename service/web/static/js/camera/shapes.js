// A camera's two sets of shapes, and how each is read and saved: the zones and masks that say where
// to look, and the named zones and lines that rules speak of.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/words.js";
import { same } from "../ui/setting.js";
import { sketch } from "./sketch.js";

export const SHAPES = {
  zone: ["Zone", "Draw it on the ground."],
  line: ["Line", "Draw it on the ground, across the whole way."],
  watch_zones: [
    "Watch zone",
    "Motion counts only inside watch zones. A wider one makes the camera learn afresh.",
  ],
  ignore_zones: ["Ignore zone", "Motion does not count here."],
  privacy_masks: ["Privacy mask", "It is blacked out before any model, new picture or new video."],
};

export const titleOf = ({ kind, name, configured }) =>
  [SHAPES[kind][0], name, configured && "from the config file"].filter(Boolean).join(", ");

export const keysOf = (shapes) =>
  Object.entries(SHAPES).map(([kind, [title]]) => {
    const number = shapes.filter((shape) => shape.kind === kind).length;
    return number > 0 && h(`span.key.swatch.${kind}`, h("i"), count(number, title.toLowerCase()));
  });

/** `shapes` over a copy of the picture. */
export function miniature(shapes, canvas) {
  const copy = h("canvas", { width: canvas.width, height: canvas.height });
  copy.getContext("2d").drawImage(canvas, 0, 0);
  const drawing = sketch({ shapes }, titleOf);
  drawing.fit(canvas.width, canvas.height);
  drawing.render();
  return h(".screen", copy, drawing.element);
}

/** Their items, less those that the user took from `seen`, and with those that the user added. */
function merged(seen, theirs, mine) {
  const among = (items) => (item) => items.some((each) => same(each, item));
  return [
    ...theirs.filter((item) => among(mine)(item) || !among(seen)(item)),
    ...mine.filter((item) => !among(seen)(item) && !among(theirs)(item)),
  ];
}

const described = (shapes, canvas) => [miniature(shapes, canvas), h(".row", keysOf(shapes))];

/** Only what was touched, so as not to undo what somebody else has saved. */
const changes = (seen, fields) => fields.filter(([key, value]) => !same(value, seen[key]));

export function maskSet(setting) {
  const kinds = ["watch_zones", "ignore_zones", "privacy_masks"];
  const shapesOf = (tuning) =>
    kinds.flatMap((kind) =>
      tuning[kind].map((corners, n) => ({
        kind,
        corners,
        configured: kind === "privacy_masks" && n < tuning.base.privacy_masks.length,
      })),
    );
  const cornersOf = (shapes, kind) =>
    shapes.filter((shape) => shape.kind === kind).map((shape) => shape.corners);
  const touched = (seen, shapes) =>
    changes(
      seen,
      kinds.map((kind) => [kind, cornersOf(shapes, kind)]),
    );

  function save(seen, shapes, canvas) {
    const mine = touched(seen, shapes);
    const both = (theirs) =>
      mine.map(([kind, own]) => [kind, merged(seen[kind], theirs[kind], own)]);
    return setting.replace(Object.fromEntries(mine), {
      seen,
      describe: (tuning) => described(shapesOf(tuning), canvas),
      merge: (theirs) => Object.fromEntries(both(theirs)),
    });
  }
  return {
    title: "Zones and masks",
    verb: "Edit zones and masks",
    caveat:
      "Videos stored before a mask was drawn are not changed, and are then shown to admins only.",
    kinds,
    setting,
    shapesOf,
    save,
    changed: (seen, shapes) => touched(seen, shapes).length > 0,
    explain: (message) => message.replaceAll("_", " "),
  };
}

/** The names of the rules that speak of a shape, which knows its name when it was read as `was`. */
export const rulesOn = ({ kind, was }, rules) =>
  Object.keys(rules).filter((name) => was !== undefined && rules[name][kind] === was);

export function freeName(shapes, kind) {
  let n = 1;
  while (shapes.some(({ name }) => name === `${kind} ${n}`)) n += 1;
  return `${kind} ${n}`;
}

const PLACES = ["zone", "line"];

export const placesOf = (camera) =>
  PLACES.flatMap((kind) =>
    Object.entries(camera[`${kind}s`]).map(([name, corners]) => {
      const shape = { kind, corners, name, was: name };
      const ways = rulesOn(shape, camera.rules).map((rule) => camera.rules[rule].toward);
      return { ...shape, ways: [...new Set(ways)].filter(Boolean) };
    }),
  );

function renamed(rules, shapes) {
  const next = structuredClone(rules);
  for (const shape of shapes)
    for (const rule of rulesOn(shape, rules)) next[rule][shape.kind] = shape.name.trim();
  return next;
}

function checkNames(shapes) {
  const names = new Set();
  for (const { kind, name } of shapes.filter(({ kind }) => PLACES.includes(kind))) {
    if (!name.trim()) throw new ApiError(422, `a ${kind} has no name; press it, and type one`);
    if (names.has(kind + name.trim()))
      throw new ApiError(422, `two ${kind}s are called “${name.trim()}”; rename one`);
    names.add(kind + name.trim());
  }
}

export function placeSet(setting) {
  const byName = (shapes, kind) =>
    shapes.filter((shape) => shape.kind === kind).map((each) => [each.name.trim(), each.corners]);
  const touched = (seen, shapes) =>
    changes(
      seen,
      PLACES.map((kind) => [`${kind}s`, Object.fromEntries(byName(shapes, kind))]),
    );

  function save(base, shapes, canvas) {
    checkNames(shapes);
    // Rules can be edited beside the drawing, and follow a shape to its new name.
    const seen = { ...base, rules: setting.now.rules };
    const following = (camera) => changes(camera, [["rules", renamed(camera.rules, shapes)]]);
    const mine = touched(seen, shapes);
    const both = (theirs) =>
      mine.map(([key, own]) => {
        const versions = [seen[key], theirs[key], own].map(Object.entries);
        return [key, Object.fromEntries(merged(...versions))];
      });
    return setting.replace(Object.fromEntries([...mine, ...following(seen)]), {
      seen,
      describe: (camera) => described(placesOf(camera), canvas),
      merge: (theirs) => Object.fromEntries([...both(theirs), ...following(theirs)]),
    });
  }
  return {
    title: "Zones and lines",
    verb: "Draw for rules",
    caveat: "A thing is where its dot is, at the bottom middle of its box.",
    named: true,
    kinds: PLACES,
    setting,
    shapesOf: placesOf,
    save,
    changed: (seen, shapes) =>
      touched(seen, shapes).length > 0 || shapes.some(({ name, was }) => name && name !== was),
    explain: (message) =>
      message.replace(/^(zone|line|rule)s\.(.+?)(\.(\[key]|zone|line|toward))?: /, "$1 “$2”: "),
  };
}
