// Shapes over the picture, and drawing, moving and reshaping them. A shape is
// {kind, corners, locked}, and a corner is [x, y] in shares of the picture.

import { clamp, fill, set, svg } from "../core/dom.js";
import { overlay } from "../ui/boxes.js";

const MAX_CORNERS = 64;
const SLOP_PX = 6;
const NUDGES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// So near an edge means the edge: a mask must leave no strip open along it.
const SNAP = 0.015;

const snapped = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : Number(share.toFixed(4)));
const middle = ([x, y], [otherX, otherY]) => [(x + otherX) / 2, (y + otherY) / 2];
const rectangle = ([x, y], [otherX, otherY]) => [
  [x, y],
  [otherX, y],
  [otherX, otherY],
  [x, otherY],
];

/** The whole shape stops at an edge, so that it keeps its form. */
function shifted(corners, by) {
  const [dx, dy] = by.map((wanted, axis) => {
    const values = corners.map((corner) => corner[axis]);
    return clamp(wanted, -Math.min(...values), 1 - Math.max(...values));
  });
  return corners.map(([x, y]) => [x + dx, y + dy].map((share) => Number(share.toFixed(4))));
}

/**
 * `state` is {shapes, editing, tool, selected, draft}: `tool` is the kind being drawn, and `draft`
 * its corners so far. Whoever changes it calls `render`; `onChange` tells of changes made here.
 */
export function sketch(state, titleOf, onChange) {
  const layer = overlay(".sketch", { role: "group", "aria-label": "Zones and masks" });
  const marks = svg("g");
  layer.element.append(marks);
  let drag;

  const toScreen = () => layer.shares.getScreenCTM();
  function cornerAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toScreen().inverse());
    return [snapped(x), snapped(y)];
  }
  const pixelsApart = ([x, y], [otherX, otherY]) =>
    [(x - otherX) * toScreen().a, (y - otherY) * toScreen().d].map(Math.abs);

  function render() {
    const { shapes, selected, draft, tool, editing } = state;
    const pixel = layer.element.viewBox.baseVal.width / (toScreen()?.a || 1);
    const dot = (look, [x, y], data) => {
      const at = { cx: `${100 * x}%`, cy: `${100 * y}%` };
      return svg(
        `g.${look}`,
        data,
        svg("circle.reach", { ...at, r: 16 * pixel }),
        svg("circle", { ...at, r: (look === "corner" ? 6 : 4) * pixel }),
      );
    };
    const corners = draft ?? selected?.corners ?? [];
    const middles =
      draft || corners.length >= MAX_CORNERS
        ? []
        : corners.map((each, n) => middle(each, corners.at((n + 1) % corners.length)));
    set(layer.element, {
      "data-mode": tool ? "drawing" : editing && "editing",
      tabindex: editing && 0,
    });
    fill(
      layer.shares,
      shapes.map((shape, n) =>
        svg(
          `polygon.${shape.kind}`,
          {
            points: shape.corners.join(" "),
            "data-shape": !shape.locked && n,
            "data-selected": shape === selected,
          },
          svg("title", titleOf(shape)),
        ),
      ),
      draft && svg(`polygon.${tool}`, { points: draft.join(" "), "data-selected": true }),
    );
    fill(
      marks,
      middles.map((each, n) => dot("between", each, { "data-between": n })),
      corners.map((each, n) => dot("corner", each, { "data-corner": n })),
    );
  }

  function finish() {
    const shape = state.draft?.length >= 3 ? { kind: state.tool, corners: state.draft } : null;
    if (shape) state.shapes.push(shape);
    Object.assign(state, { selected: shape, tool: null, draft: null });
    onChange();
  }

  /** A drag makes a rectangle; presses make a corner each, until one is on a corner already made. */
  function beginDrawing(from, onCorner) {
    const before = state.draft ?? [];
    let boxed = false;
    return {
      move(to) {
        boxed = !before.length && Math.min(...pixelsApart(from, to)) > SLOP_PX;
        state.draft = boxed ? rectangle(from, to) : before;
      },
      end(to) {
        if (boxed || (onCorner && before.length >= 3)) return finish();
        state.draft = onCorner ? before : [...before, to];
        if (state.draft.length === MAX_CORNERS) finish();
      },
    };
  }

  function beginEditing(from, { shape, corner, between }) {
    if (corner === undefined && between === undefined) state.selected = state.shapes[shape] ?? null;
    const { selected } = state;
    if (!selected) return null;
    const before = selected.corners;
    if (shape !== undefined)
      return {
        move: (to) => (selected.corners = shifted(before, [to[0] - from[0], to[1] - from[1]])),
      };
    if (corner !== undefined)
      return { move: (to) => (selected.corners = before.with(Number(corner), to)) };
    return { move: (to) => (selected.corners = before.toSpliced(Number(between) + 1, 0, to)) };
  }

  function onpointerdown(event) {
    if (!state.editing || !event.isPrimary || event.button) return;
    const hit = event.target.closest("[data-shape], [data-corner], [data-between]")?.dataset ?? {};
    drag = state.tool
      ? beginDrawing(cornerAt(event), hit.corner !== undefined)
      : beginEditing(cornerAt(event), hit);
    layer.element.setPointerCapture(event.pointerId);
    layer.element.focus({ preventScroll: true });
    event.preventDefault();
    onChange();
  }

  function onkeydown(event) {
    const { selected, shapes, tool } = state;
    const free = shapes.filter((shape) => !shape.locked);
    if (event.key === "Enter" && tool) {
      // For a keyboard, which can then move it.
      state.draft ??= rectangle([0.35, 0.35], [0.65, 0.65]);
      finish();
    } else if (event.key === "Enter") state.selected = free[free.indexOf(selected) + 1] ?? null;
    else if (event.key === "Escape")
      Object.assign(state, { selected: null, tool: null, draft: null });
    else if (selected && ["Delete", "Backspace"].includes(event.key)) removeSelected();
    else if (selected && NUDGES[event.key])
      selected.corners = shifted(
        selected.corners,
        NUDGES[event.key].map((way) => way / 100),
      );
    else return;
    event.preventDefault();
    onChange();
  }

  function removeSelected() {
    state.shapes = state.shapes.filter((shape) => shape !== state.selected);
    Object.assign(state, { selected: null, draft: null });
    onChange();
  }

  set(layer.element, {
    onpointerdown,
    onkeydown,
    onpointermove: (event) => {
      if (!drag || !event.isPrimary) return;
      drag.move(cornerAt(event));
      render();
    },
    onpointerup: (event) => {
      if (!drag || !event.isPrimary) return;
      drag.end?.(cornerAt(event));
      drag = null;
      onChange();
    },
    onpointercancel: () => (drag = null),
  });
  return { element: layer.element, fit: layer.fit, render, finish, removeSelected };
}
