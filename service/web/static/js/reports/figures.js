// A report's figures in words: the totals, and the table of cameras and their days.

import { fill, h } from "../core/dom.js";
import { SECOND, duration } from "../core/time.js";
import { count } from "../core/words.js";
import { icon } from "../ui/icons.js";

const UNKNOWN = "Not known";
const WELL_WATCHED = 0.99;
const HEADINGS = ["Alerts", "Judged false", "False a day", "Acknowledged in", "Watched"];
const DAYS = { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" };
const DAY_NAME = new Intl.DateTimeFormat(undefined, DAYS);
const WITH_YEAR = new Intl.DateTimeFormat(undefined, { ...DAYS, year: "numeric" });

export const periodOf = ({ since, until }) =>
  [...new Set([since, until])].map((day) => WITH_YEAR.format(new Date(day))).join(" to ");

const rounded = (number) => String(Number(number.toFixed(2)));
const joined = (...parts) => parts.filter(Boolean).join(", ");

// Each gives a figure, the words under it, and whether it needs attention.

const alertsOf = ({ alerts, silenced, offline, tamper }) => [
  String(alerts),
  joined(
    silenced && `${silenced} more silenced`,
    offline && count(offline, "outage"),
    tamper && count(tamper, "tampering"),
  ),
];

const falseOf = ({ false_share: share, false: wrong, real, unjudged }) => [
  share === null ? "–" : `${Math.round(100 * share)}%`,
  joined(share !== null && `${wrong} of ${wrong + real}`, unjudged && `${unjudged} not judged`),
];

const rateOf = ({ false_anomalies_per_day: rate, false_alerts_per_day: set, over_setting: over }) => [
  rate === null ? "–" : rounded(rate),
  set && `${over ? "over the setting of" : "set to"} ${rounded(set)}`,
  over,
];

const waitOf = ({ acknowledge_median_s: medianS, unacknowledged: never }) => [
  medianS === null ? "–" : duration(medianS * SECOND),
  never > 0 && `${never} never`,
];

/** Rounded down, so that 100% is all. */
function watchedOf(figures) {
  const { watched_share: share, overloaded_s: overloadedS } = figures;
  if (share === null) return [UNKNOWN];
  const told = (seconds, word) => seconds >= 1 && `${duration(seconds * SECOND)} ${word}`;
  const words = joined(
    told(figures.expected_s - figures.watched_s - overloadedS, "missed"),
    told(overloadedS, "overloaded"),
    !figures.complete && "part not known",
  );
  return [`${Math.floor(share * 1000 + 1e-9) / 10}%`, words, share < WELL_WATCHED];
}

function cellsOf(figures) {
  const parts = [alertsOf, falseOf, rateOf, waitOf];
  const known = figures.alerts !== null;
  const cells = parts.map((part, n) => (known ? part(figures) : [n ? "–" : UNKNOWN]));
  return [...cells, watchedOf(figures)].map(([figure, words, bad]) => [
    h(bad ? "strong.attention" : "strong", bad && icon("alert"), figure),
    words && h("span.hint", words),
  ]);
}

export function totals(total) {
  const tiles = cellsOf(total).map((cell, n) => h(".card", h("dt", HEADINGS[n]), h("dd", cell)));
  return h("dl.totals", tiles.toSpliced(HEADINGS.indexOf("False a day"), 1));
}

const rowOf = (selector, title, figures) =>
  h(
    selector,
    h("th", { scope: "row" }, title),
    cellsOf(figures).map((cell, n) => h("td", { "data-label": HEADINGS[n] }, h("div", cell))),
  );

/** A month of 200 cameras is thousands of rows, so days are made when they are opened. */
function cameraRows(camera, open) {
  const note = joined(camera.removed && "removed", camera.recording && "recordings");
  const name = [h("bdi", camera.name), note && h("span.hint", `(${note})`)];
  const toggle = h("button.plain", { type: "button", onclick: () => show(!open) }, icon("forward"), name);
  const own = rowOf("tr", toggle, camera);
  const element = h("tbody", own);
  function show(wanted) {
    open = wanted;
    toggle.ariaExpanded = open;
    while (own.nextSibling) own.nextSibling.remove();
    const dayRow = (day) => rowOf("tr.day", DAY_NAME.format(new Date(day.day)), day);
    if (open) element.append(...camera.days.map(dayRow));
  }
  show(open);
  return element;
}

export function cameraTable(cameras) {
  const head = h(
    "thead",
    h(
      "tr",
      ["Camera", ...HEADINGS].map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  const table = h("table.figures");
  const every = h("input", { type: "checkbox", checked: cameras.length === 1, onchange: show });
  function show() {
    const rows = cameras.map((camera) => cameraRows(camera, every.checked));
    fill(table, head, rows);
  }
  show();
  return [h("label.check.unprinted", every, "Show every day"), table];
}
