// Shapes over the picture, and drawing, moving and reshaping them. A shape is
// {kind, corners, locked, name, ways}, and a corner is [x, y] in shares of the picture. A line has
// two corners, and an arrow for each of its `ways`.

import { clamp, fill, set, svg } from "../core/dom.js";
import { overlay } from "../ui/boxes.js";
import { WAYS, marksOn, middle, outline } from "./marks.js";

const MAX_CORNERS = 64;
const SLOP_PX = 6;
const NUDGES = { ArrowLeft: "left", ArrowRight: "right", ArrowUp: "up", ArrowDown: "down" };
// So near an edge means the edge: a mask must leave no strip open along it.
const SNAP = 0.015;

const snapped = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : Number(share.toFixed(4)));
const rectangle = ([x, y], [otherX, otherY]) => [
  [x, y],
  [otherX, y],
  [otherX, otherY],
  [x, otherY],
];

export const leastCorners = (kind) => (kind === "line" ? 2 : 3);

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
 * its corners so far. Whoever changes it calls `render`. `onChange` tells of changes made here,
 * `nameFor` names a new shape of a kind, and `mayRemove` can keep a shape.
 */
export function sketch(state, titleOf, { onChange, nameFor, mayRemove } = {}) {
  const layer = overlay(".sketch", { role: "group", "aria-label": "Shapes on the picture" });
  const marks = svg("g");
  layer.element.append(marks);
  let drag;
  // The one corner that the arrow keys move, as [shape, index].
  let held = [];
  const heldCorner = () => (held[0] === state.selected ? held[1] : undefined);
  const spanned = (from, to) => (state.tool === "line" ? [from, to] : rectangle(from, to));

  const toScreen = () => layer.shares.getScreenCTM();
  function cornerAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toScreen().inverse());
    return [snapped(x), snapped(y)];
  }
  const pixelsApart = ([x, y], [otherX, otherY]) =>
    [(x - otherX) * toScreen().a, (y - otherY) * toScreen().d].map(Math.abs);

  function render() {
    const { shapes, selected, draft, tool, editing } = state;
    const size = layer.element.viewBox.baseVal;
    const { dot, name, arrow } = marksOn(size, size.width / (toScreen()?.a || 1));
    const corners = draft ?? selected?.corners ?? [];
    const middles =
      draft || corners.length >= MAX_CORNERS || selected?.kind === "line"
        ? []
        : corners.map((each, n) => middle(each, corners.at((n + 1) % corners.length)));
    set(layer.element, {
      "data-mode": tool ? "drawing" : editing && "editing",
      tabindex: editing && 0,
    });
    fill(
      layer.shares,
      shapes.map((shape, n) => {
        const data = { "data-shape": !shape.locked && n, "data-selected": shape === selected };
        return outline(shape, data, titleOf(shape));
      }),
      draft && outline({ kind: tool, corners: draft }, { "data-selected": true }),
    );
    fill(
      marks,
      shapes.map((shape) => [
        shape.ways?.map((way) => arrow(shape, way)),
        shape.name && name(shape),
      ]),
      middles.map((each, n) => dot("between", each, { "data-between": n })),
      corners.map((each, n) =>
        dot("corner", each, { "data-corner": n, "data-held": n === heldCorner() }),
      ),
    );
  }

  function finish() {
    const { tool: kind, draft: corners } = state;
    const whole = corners?.length >= leastCorners(kind);
    const shape = whole ? { kind, corners, name: nameFor(kind) } : null;
    if (shape) state.shapes.push(shape);
    Object.assign(state, { selected: shape, tool: null, draft: null });
    onChange();
  }

  /** A drag makes a rectangle or a line. Presses make a corner each, until one is on a corner. */
  function beginDrawing(from, onCorner) {
    const before = state.draft ?? [];
    const isLine = state.tool === "line";
    let boxed = false;
    return {
      move(to) {
        boxed = !before.length && Math[isLine ? "max" : "min"](...pixelsApart(from, to)) > SLOP_PX;
        state.draft = boxed ? spanned(from, to) : before;
      },
      end(to) {
        if (boxed || (onCorner && before.length >= 3)) return finish();
        state.draft = onCorner ? before : [...before, to];
        if (state.draft.length === (isLine ? 2 : MAX_CORNERS)) finish();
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
    held = [];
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
      state.draft ??= spanned([0.35, 0.35], [0.65, 0.65]);
      finish();
    } else if (event.key === "Enter") state.selected = free[free.indexOf(selected) + 1] ?? null;
    else if (event.key === "Escape")
      Object.assign(state, { selected: null, tool: null, draft: null });
    else if (selected && ["Delete", "Backspace"].includes(event.key)) removeSelected();
    else if (selected && event.key === " ") {
      const next = (heldCorner() ?? -1) + 1;
      held = next < selected.corners.length ? [selected, next] : [];
    } else if (selected && NUDGES[event.key]) nudge(selected, WAYS[NUDGES[event.key]]);
    else return;
    event.preventDefault();
    onChange();
  }

  function nudge(shape, way) {
    const [by, n] = [way.map((each) => each / 100), heldCorner()];
    const { corners } = shape;
    shape.corners =
      n === undefined ? shifted(corners, by) : corners.with(n, ...shifted([corners[n]], by));
  }

  function removeSelected() {
    if (state.selected && !mayRemove(state.selected)) return;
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
  // Names and handles keep their size on the screen, whatever the picture's.
  new ResizeObserver(render).observe(layer.element);
  /** Live video calls it often, and drawing the shapes anew would lose a press on one. */
  function fit(width, height) {
    if (layer.element.getAttribute("viewBox") === `0 0 ${width} ${height}`) return;
    layer.fit(width, height);
    render();
  }
  return { element: layer.element, fit, render, finish, removeSelected };
}
