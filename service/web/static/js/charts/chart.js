// Scores over time, a line for each detector, with its threshold, the holes and the alerts.

import { clamp, fill, h, refiller, set, svg } from "../core/dom.js";
import { detectorTitle, levelInWords } from "../core/scores.js";
import { session } from "../core/session.js";
import { MINUTE, SECOND, clock, minute, when } from "../core/time.js";
import { holesOf, linePath, runsOf } from "./runs.js";
import { ticksOf } from "./ticks.js";

const LEFT = 34;
const TOP = 24;
const BOTTOM = 22;
const OWN_COLOUR = ["scene", "events", "prompts"];
const NARROWEST_MARK = 14;
// An anomaly, a fault of the camera, and one that is suppressed or a false alarm.
const SIGNS = { warn: "!", bad: "×", quiet: "–" };

// A point that is longer than this holds several scores, and shows the highest.
const LONGEST_SCORE_MS = 1.6 * SECOND;

const LEVELS = { 0: "low", 1: "high" };

// An admin's choice, which holds for every chart until the console is loaded again.
let figuresWanted = false;
const inFigures = () => figuresWanted && session.admin;

const isPartial = ({ scored }) => scored < 1;

const colourOf = (name) => `series-${OWN_COLOUR.includes(name) ? name : "other"}`;

const hatch = () =>
  svg(
    "pattern",
    {
      id: "hatch",
      width: 7,
      height: 7,
      patternUnits: "userSpaceOnUse",
      patternTransform: "rotate(45)",
    },
    svg("path", { d: "M1 0V7" }),
  );

/** What the points at one time say. `hits` are [name, point] pairs. */
function readoutOf(time, hits) {
  if (!hits.length) return [when(time), "not watched"];
  const { start, end } = hits[0][1];
  const scores = hits.map(([name, point]) =>
    inFigures()
      ? `${name} ${point.score.toFixed(2)} of ${point.threshold.toFixed(2)}`
      : `${detectorTitle(name)}: ${levelInWords(point)}`,
  );
  if (end - start <= LONGEST_SCORE_MS) return [when(time), ...scores];
  const precision = end - start < MINUTE ? clock : minute;
  const scored = Math.max(...hits.map(([, point]) => point.scored ?? 1));
  return [
    `Peak of ${when(start, precision)} to ${precision(end)}`,
    ...scores,
    ...(scored < 1 ? [`only ${Math.floor(100 * scored)}% of this time was watched`] : []),
  ];
}

/**
 * `draw` takes {from, to, series, marks, known}. A series is {name, points}, a mark is
 * {start, end, label, tone, href}, and `known` is the [start, end] that `series` speaks for.
 */
export function scoreChart(height, attributes, signal) {
  const plot = svg("svg");
  const cursor = svg("path.cursor");
  const axes = svg("g.axes");
  const surface = svg("svg.surface", { height, ...attributes }, hatch(), axes, plot, cursor);
  const legend = h(".legend");
  const readout = h(".readout.hint");
  const relegend = refiller(legend);
  const hidden = new Set();
  let shown;
  let width = 0;

  const x = (time) => ((time - shown.from) / (shown.to - shown.from)) * width;
  const y = (score) => TOP + (1 - score) * (height - TOP - BOTTOM);
  const band = (start, end) => {
    const [left, right] = [start, end].map((time) => clamp(x(time), -20, width + 20));
    return { x: left, width: right - left, y: y(1), height: y(0) - y(1) };
  };

  function drawAxes() {
    const title = (level) => (inFigures() ? String(level) : LEVELS[level]);
    const levels = [0, 0.5, 1].map((level) => [
      svg("path", { d: `M${LEFT} ${y(level)}h${width}` }),
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, title(level)),
    ]);
    const ticks = ticksOf(shown.from, shown.to, width / 75)
      .filter(({ time }) => x(time) >= 0 && x(time) < width - 26)
      .map(({ time, label }) => [
        svg("path", { d: `M${LEFT + x(time)} ${y(0)}v4` }),
        svg("text", { x: LEFT + x(time), y: height - 5, "text-anchor": "middle" }, label),
      ]);
    fill(axes, levels, ticks);
  }

  function markOf({ start, end, label, tone, href }) {
    const span = band(start, end);
    const wide = Math.max(NARROWEST_MARK, span.width);
    const flag = { x: span.x + (span.width - wide) / 2, y: 4, width: wide, height: 15, rx: 4 };
    return svg(
      `g.mark.${tone}`,
      svg("rect.span", span),
      svg(
        href ? "a" : "g",
        { href },
        svg("title", label),
        svg("rect.flag", flag),
        svg("text", { x: flag.x + wide / 2, y: 16 }, SIGNS[tone]),
      ),
    );
  }

  function lineOf({ name, points }) {
    const runs = runsOf(points);
    return svg(
      `g.${colourOf(name)}`,
      svg("path.threshold", { d: linePath(runs, "threshold", x, y) }),
      svg("path.score", { d: linePath(runs, "score", x, y) }),
    );
  }

  function keyOf({ name }) {
    const onclick = (event) => {
      if (!hidden.delete(name)) hidden.add(name);
      event.currentTarget.ariaChecked = !hidden.has(name);
      draw(shown);
    };
    const state = {
      type: "button",
      role: "switch",
      "aria-checked": `${!hidden.has(name)}`,
      onclick,
    };
    return h(`button.plain.key.${colourOf(name)}`, state, h("i"), detectorTitle(name));
  }

  function toggleFigures() {
    figuresWanted = !figuresWanted;
    draw(shown);
  }
  const figures = h("button.plain.key", { type: "button", onclick: toggleFigures }, "Figures");

  function draw(next) {
    shown = next;
    width = surface.clientWidth - LEFT;
    if (!shown || width <= 0) return;
    const { series, marks = [], known = [shown.from, shown.to] } = shown;
    const points = series.flatMap((each) => each.points);
    const holes = holesOf(points, ...known);
    const whole = new Set(points.filter((each) => !isPartial(each)).map(({ start }) => start));
    const partial = runsOf(
      points.filter(({ start }) => !whole.has(start)).sort((a, b) => a.start - b.start),
    );
    drawAxes();
    figures.ariaPressed = inFigures();
    fill(
      set(plot, { x: LEFT, width, height }),
      holes.map((hole) => svg("rect.hole", band(...hole))),
      partial.map((run) => svg("rect.partial", band(run[0].start, run.at(-1).end))),
      marks.filter((mark) => mark.end >= shown.from && mark.start <= shown.to).map(markOf),
      series.filter(({ name }) => !hidden.has(name)).map(lineOf),
    );
    relegend(
      [series.map(({ name }) => name), partial.length > 0],
      () => [
        series.map(keyOf),
        h("span.key.dashed", h("i"), "alert level"),
        h("span.key.hatched", h("i"), "not watched"),
        partial.length > 0 && h("span.key.shaded", h("i"), "partly watched"),
        session.admin && figures,
      ],
    );
  }

  /** Puts the cursor at `time` and says the scores there. Null takes it away. */
  function point(time) {
    const inside = shown && time !== null && time >= shown.from && time <= shown.to;
    set(cursor, { d: inside && `M${LEFT + x(time)} ${y(1)}V${y(0)}` });
    if (!inside) return fill(readout);
    const holdsTime = ({ start, end }) => start <= time && time < end;
    const hits = shown.series
      .map(({ name, points }) => [name, points.find(holdsTime)])
      .filter(([, hit]) => hit);
    return fill(readout, readoutOf(time, hits).join(" · "));
  }

  /** Where a pointer is, from 0 at the plot's left to 1 at its right. */
  const shareAt = (clientX) => (clientX - surface.getBoundingClientRect().left - LEFT) / width;

  const resizes = new ResizeObserver(() => draw(shown));
  const element = h(".chart", surface, h(".row", legend, readout));
  resizes.observe(element);
  signal.addEventListener("abort", () => resizes.disconnect());
  return { element, surface, draw, point, shareAt };
}
