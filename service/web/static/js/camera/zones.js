// The live picture with what the camera recognises in it, and its shapes, which an admin can edit.

import { ApiError } from "../core/api.js";
import { cameras } from "../core/cameras.js";
import { fill, h, refiller } from "../core/dom.js";
import { guardLeaving } from "../core/route.js";
import { session } from "../core/session.js";
import { sentence } from "../core/words.js";
import { VERBATIM, attempt, button } from "../ui/forms.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { livePictures } from "../wall/pictures.js";
import { veil } from "../wall/veil.js";
import { SHAPES, freeName, keysOf, maskSet, placeSet, rulesOn, titleOf } from "./shapes.js";
import { leastCorners, sketch } from "./sketch.js";
import { liveThings } from "./things.js";

const KEYS =
  "Keyboard: Enter makes a shape or picks the next, Space picks a corner, and the arrows move it.";

function adviceFor({ tool, selected, shapes }, { kinds }) {
  if (tool === "line") return `Drag from end to end, or press each end. ${SHAPES.line[1]}`;
  if (tool)
    return `Drag a rectangle, or press each corner and then the first again. ${SHAPES[tool][1]}`;
  if (selected?.kind === "line") return "Name the line. Drag it or its ends.";
  if (selected) return "Drag the shape or its corners. Drag a small dot to add a corner.";
  const locked = shapes.some((shape) => shape.configured && kinds.includes(shape.kind))
    ? " Masks from the config file can be changed only there."
    : "";
  return `Add a shape, or press one to change it.${locked}`;
}

/** `tuner` is null if the camera's settings are not known. */
export function zonesPanel(id, stored, tuner, signal) {
  const sets = tuner ? [placeSet(stored), maskSet(tuner)] : [];
  // `editing` is the set that is being edited, and `base` its setting as the editing began.
  const state = { shapes: [] };
  const drawing = sketch(state, titleOf, {
    onChange: show,
    nameFor: (kind) => state.editing.named && freeName(state.shapes, kind),
    mayRemove,
  });
  const [cover, things] = [veil(), liveThings()];
  const screen = h(".screen");
  const [tools, advice, problem] = [h(".row"), h("p.hint", { role: "status" }), h("div")];
  const retools = refiller(tools);
  const picture = livePictures("recognised", signal).add(id, screen, showPicture);
  screen.append(picture.canvas, ...things.layers, cover.element, drawing.element, cover.mark);

  function showPicture() {
    const tile = cameras.byId.get(id);
    picture.plays = tile && tile.status !== "recorded";
    if (tile) cover.show(tile, picture);
    things.show(picture, picture.capturedAt && !picture.stale && !cameras.lost);
    drawing.fit(picture.canvas.width, picture.canvas.height);
  }

  function restart(editing = null) {
    const shapes = sets.flatMap((each) =>
      each
        .shapesOf(each.setting.now)
        .map((shape) => ({ ...shape, locked: shape.configured || each !== editing })),
    );
    const base = editing?.setting.now;
    Object.assign(state, { shapes, base, editing, tool: null, selected: null, draft: null });
    fill(problem);
    show();
  }

  const refuse = (text) => fill(problem, notice("bad", "alert", sentence(text)));

  function mayRemove(shape) {
    const [rule] = rulesOn(shape, stored.now.rules);
    if (rule) refuse(`the rule “${rule}” uses this ${shape.kind}; change or remove the rule first`);
    return !rule;
  }

  function finishShape() {
    if (state.draft?.length > 0 && state.draft.length < leastCorners(state.tool)) {
      const lack = state.tool === "line" ? "only one end" : "fewer than three corners";
      const remedy = "add more, or press the bin";
      throw new ApiError(422, `the shape that you are drawing has ${lack}; ${remedy}`);
    }
    if (state.tool) drawing.finish();
  }

  async function save() {
    finishShape();
    const { editing, base, shapes } = state;
    const saved = !unsaved() || (await editing.save(base, shapes, picture.canvas));
    restart();
    if (saved) toast(`${editing.title} saved`);
  }

  function toolOf(kind) {
    const pick = () => {
      const tool = state.tool === kind ? null : kind;
      finishShape();
      Object.assign(state, { tool, selected: null });
      show();
      drawing.element.focus({ preventScroll: true });
    };
    return [kind, button(SHAPES[kind][0], pick, { symbol: "add", look: `.${kind}.toned` })];
  }
  const adders = new Map(Object.keys(SHAPES).map(toolOf));
  const name = h("input.shape-name", {
    "aria-label": "Name of the shape",
    placeholder: "Name",
    maxlength: 64,
    ...VERBATIM,
    oninput() {
      state.selected.name = name.value;
      drawing.render();
    },
    onkeydown: ({ key }) => key === "Enter" && drawing.element.focus({ preventScroll: true }),
  });
  const remove = button("Delete the shape", drawing.removeSelected, {
    symbol: "trash",
    bare: true,
  });
  const refuseSave = (text, { message }) => refuse(state.editing?.explain(message) ?? text);
  const saving = [
    button("Cancel", () => restart()),
    button("Save", () => attempt(tools, save, refuseSave), { look: ".primary" }),
  ];

  async function edit(set) {
    await set.setting.reload();
    restart(set);
    drawing.element.focus({ preventScroll: true });
  }

  function legend() {
    const whole = tuner && !state.shapes.length && "The whole picture is watched.";
    return [
      h(".row.grow", keysOf(state.shapes), whole && h("span.hint", whole)),
      session.admin && sets.map((set) => button(set.verb, () => edit(set), { symbol: "edit" })),
    ];
  }

  function show() {
    const { editing, selected, shapes } = state;
    drawing.render();
    const editor = () => [
      editing.kinds.map((kind) => adders.get(kind)),
      editing.named && name,
      remove,
      h(".actions.grow", saving),
    ];
    retools(editing?.title ?? shapes.map(({ kind }) => kind), editing ? editor : legend);
    for (const [kind, element] of adders) element.ariaPressed = state.tool === kind;
    remove.disabled = !selected && !state.draft?.length;
    Object.assign(name, { disabled: !selected, value: selected?.name || "" });
    // The caveat stays throughout, so that it is there at Save and nothing shifts meanwhile.
    fill(
      advice,
      editing && [`${adviceFor(state, editing)} ${editing.caveat} `, h("span.keys", KEYS)],
    );
  }

  const unsaved = () =>
    state.editing && (state.draft?.length > 0 || state.editing.changed(state.base, state.shapes));
  const loss = () => `Your changes to the ${state.editing.title.toLowerCase()} are not saved.`;
  guardLeaving(() => unsaved() && loss(), signal);
  cameras.addEventListener("change", showPicture, { signal });
  stored.follow(() => state.editing || restart());
  const content = [screen, things.words, tools, advice, problem];
  return {
    element: h("section.card.zones", { "aria-label": "Live picture" }, content),
    canvas: picture.canvas,
  };
}
