// The live picture with its zones and privacy masks, which an admin can edit.

import { ApiError } from "../core/api.js";
import { cameras } from "../core/cameras.js";
import { fill, h, refiller } from "../core/dom.js";
import { guardLeaving } from "../core/route.js";
import { session } from "../core/session.js";
import { count, sentence } from "../core/words.js";
import { attempt, button } from "../ui/forms.js";
import { same } from "../ui/setting.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { livePictures } from "../wall/pictures.js";
import { veil } from "../wall/veil.js";
import { sketch } from "./sketch.js";

const KINDS = {
  watch_zones: [
    "Watch zone",
    "Motion counts only inside watch zones. A wider one makes the camera learn afresh.",
  ],
  ignore_zones: ["Ignore zone", "Motion does not count here."],
  privacy_masks: ["Privacy mask", "It is blacked out before any model, new picture or new video."],
};

const OLDER_VIDEOS =
  "Videos stored before a mask was drawn are not changed, and are then shown to admins only.";

const UNFINISHED =
  "the shape that you are drawing has fewer than three corners; add more, or press the bin";

const titleOf = ({ kind, locked }) => KINDS[kind][0] + (locked ? ", from the config file" : "");

function shapesOf(tuning) {
  const fixed = tuning.base.privacy_masks.length;
  return Object.keys(KINDS).flatMap((kind) =>
    tuning[kind].map((corners, n) => ({
      kind,
      corners,
      locked: kind === "privacy_masks" && n < fixed,
    })),
  );
}

const cornersOf = (shapes, kind) =>
  shapes.filter((shape) => shape.kind === kind && !shape.locked).map((shape) => shape.corners);

/** Their shapes, less those that the user took from `seen`, and with those that the user added. */
function merged(seen, theirs, mine) {
  const among = (shapes) => (shape) => shapes.some((each) => same(each, shape));
  return [
    ...theirs.filter((shape) => among(mine)(shape) || !among(seen)(shape)),
    ...mine.filter((shape) => !among(seen)(shape) && !among(theirs)(shape)),
  ];
}

const keysOf = (shapes) =>
  Object.entries(KINDS).map(([kind, [title]]) => {
    const number = shapes.filter((shape) => shape.kind === kind).length;
    return number > 0 && h(`span.key.swatch.${kind}`, h("i"), count(number, title.toLowerCase()));
  });

/** `shapes` over a copy of the picture. */
function miniature(shapes, canvas) {
  const copy = h("canvas", { width: canvas.width, height: canvas.height });
  copy.getContext("2d").drawImage(canvas, 0, 0);
  const drawing = sketch({ shapes }, titleOf);
  drawing.fit(canvas.width, canvas.height);
  drawing.render();
  return [h(".screen", copy, drawing.element), h(".row", keysOf(shapes))];
}

function adviceFor({ tool, selected, shapes }) {
  if (tool)
    return `Drag a rectangle, or press each corner and then the first again. ${KINDS[tool][1]}`;
  if (selected) return "Drag the shape or its corners. Drag a small dot to add a corner.";
  const locked = shapes.some((shape) => shape.locked)
    ? " Masks from the config file can be changed only there."
    : "";
  return `Add a shape, or press one to change it.${locked}`;
}

/** `tuner` is null if the camera's settings are not known. */
export function zonesPanel(id, tuner, signal) {
  const state = {};
  const drawing = sketch(state, titleOf, show);
  const cover = veil();
  const screen = h(".screen");
  const [tools, advice, problem] = [h(".row"), h("p.hint", { role: "status" }), h("div")];
  const retools = refiller(tools);
  const picture = livePictures("large", signal).add(id, screen, showPicture);
  screen.append(picture.canvas, cover.element, drawing.element);

  function showPicture() {
    const tile = cameras.byId.get(id);
    if (tile) cover.show(tile, picture);
    drawing.fit(picture.canvas.width, picture.canvas.height);
    drawing.render();
  }

  function restart(editing) {
    Object.assign(state, {
      shapes: tuner ? shapesOf(tuner.now) : [],
      base: tuner?.now,
      editing,
      tool: null,
      selected: null,
      draft: null,
    });
    fill(problem);
    show();
  }

  /** Only the kinds that were touched, so as not to undo what somebody else has saved. */
  const touched = () =>
    Object.keys(KINDS).filter(
      (kind) => !same(cornersOf(state.shapes, kind), cornersOf(shapesOf(state.base), kind)),
    );

  function finishShape() {
    if (state.draft?.length > 0 && state.draft.length < 3) throw new ApiError(422, UNFINISHED);
    if (state.tool) drawing.finish();
  }

  async function save() {
    finishShape();
    const { base: seen, shapes } = state;
    const fieldsOf = (make) => Object.fromEntries(touched().map((kind) => [kind, make(kind)]));
    const locked = (kind) => (kind === "privacy_masks" ? seen.base.privacy_masks : []);
    const mine = fieldsOf((kind) => [...locked(kind), ...cornersOf(shapes, kind)]);
    const saved =
      !touched().length ||
      (await tuner.replace(mine, {
        seen,
        describe: (tuning) => miniature(shapesOf(tuning), picture.canvas),
        merge: (theirs) => fieldsOf((kind) => merged(seen[kind], theirs[kind], mine[kind])),
      }));
    restart(false);
    if (saved) toast("Zones and masks saved");
  }

  function toolOf([kind, [title]]) {
    const pick = () => {
      const tool = state.tool === kind ? null : kind;
      finishShape();
      Object.assign(state, { tool, selected: null });
      show();
      drawing.element.focus({ preventScroll: true });
    };
    return [kind, button(title, pick, { symbol: "add", look: `.${kind}.toned` })];
  }
  const adders = Object.entries(KINDS).map(toolOf);
  const remove = button("Delete the shape", drawing.removeSelected, {
    symbol: "trash",
    bare: true,
  });
  const refuse = (text) =>
    fill(problem, notice("bad", "alert", sentence(text.replaceAll("_", " "))));
  const saving = [
    button("Cancel", () => restart(false)),
    button("Save", () => attempt(tools, save, refuse), { look: ".primary" }),
  ];

  async function edit() {
    await tuner.reload();
    restart(true);
    drawing.element.focus({ preventScroll: true });
  }

  function legend() {
    const words = state.shapes.length
      ? keysOf(state.shapes)
      : tuner && h("span.hint", "The whole picture is watched.");
    return [
      h(".row.grow", words),
      session.admin && tuner && button("Edit zones and masks", edit, { symbol: "edit" }),
    ];
  }

  function show() {
    drawing.render();
    const editor = () => [adders.map(([, element]) => element), remove, h(".actions.grow", saving)];
    retools(state.editing || state.shapes, state.editing ? editor : legend);
    for (const [kind, element] of adders) element.ariaPressed = state.tool === kind;
    remove.disabled = !state.selected && !state.draft?.length;
    // For the whole of the editing, so that it is there at Save and nothing shifts meanwhile.
    fill(advice, state.editing && `${adviceFor(state)} ${OLDER_VIDEOS}`);
  }

  cameras.addEventListener("change", showPicture, { signal });
  const unsaved = () => state.editing && (state.draft?.length > 0 || touched().length > 0);
  guardLeaving(() => unsaved() && "Your changes to the zones and masks are not saved.", signal);
  restart(false);
  return h("section.card.zones", { "aria-label": "Live picture" }, screen, tools, advice, problem);
}
