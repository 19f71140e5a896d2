// A camera's scores and alerts, from half a minute to three months at a time.

import { scoreChart } from "../charts/chart.js";
import { fetchSeries } from "../charts/series.js";
import { clamp, fill, h, set } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { debounce, poll } from "../core/poll.js";
import { rangeKeys, rangeOf } from "../core/range.js";
import { currentRoute, href, note } from "../core/route.js";
import { DAY, HOUR, MINUTE, SECOND, moment, now, when } from "../core/time.js";
import { sentence } from "../core/words.js";
import { titleOf } from "../review/labels.js";
import { button } from "../ui/forms.js";
import { rangePicker } from "../ui/range_picker.js";
import { toast } from "../ui/toast.js";
import { listenToGestures } from "./gestures.js";
import { isDismissed } from "../wall/standing.js";

const SHORTEST_MS = 30 * SECOND;
const FIRST_MS = 10 * MINUTE;
const LONGEST_MS = 90 * DAY;
const REFRESH_MS = 3 * SECOND;
const PRESETS = [
  ["10 min", 10 * MINUTE],
  ["1 h", HOUR],
  ["24 h", DAY],
  ["7 days", 7 * DAY],
];

const markOf = (camera) => (alert) => ({
  start: Date.parse(alert.start),
  end: alert.end ? Date.parse(alert.end) : now(),
  label: `${titleOf(alert)}, ${moment(alert.start)}${alert.suppressed ? ", suppressed" : ""}${alert.false_alarm ? ", false alarm" : ""}`,
  tone: isDismissed(alert) ? "quiet" : KINDS[alert.kind].fault ? "bad" : "warn",
  href: href(["alerts", alert.id], { review: "all", camera }),
});

/** The end and the length that show a range. An end of null follows the present. */
function viewOf(keys) {
  const { from, to } = rangeOf(keys);
  const end = to && to < now() ? to : null;
  const length = from ? (end ?? now()) - from : to ? DAY : FIRST_MS;
  if (length <= 0) toast("That time has not come yet, so the present is shown", { failed: true });
  if (length > LONGEST_MS)
    toast(`Only the last ${LONGEST_MS / DAY} days of that range are shown`, { failed: true });
  return [end, clamp(length, SHORTEST_MS, LONGEST_MS)];
}

/**
 * It follows the present, unless `at` is a time to look at, the address has a range, or the camera
 * is `onlyRecorded`. `recorded` is the start and end of its replayed recordings, if it has any.
 */
export function timeline(camera, at, signal, recorded, onlyRecorded) {
  const label = "Timeline. The arrow keys move it, and plus and minus zoom.";
  const chart = scoreChart(220, { tabindex: 0, role: "group", "aria-label": label }, signal);
  const range = h("p.hint.range");
  const remark = h("p.hint", { role: "status" });
  let lengthMs = FIRST_MS;
  // Null while it follows the present.
  let endMs = null;
  let data = { series: [], marks: [], known: [0, 0] };
  let pointedAt = null;
  let fetched = {};
  let keys = currentRoute().query;

  function bounds() {
    const to = endMs ?? now();
    return { from: to - lengthMs, to };
  }

  function draw() {
    const { from, to } = bounds();
    chart.draw({ ...data, from, to });
    chart.point(pointedAt === null ? at : from + pointedAt * lengthMs);
    fill(range, `${when(from)} to ${endMs === null ? "now" : when(to)}`);
    for (const [element, length] of presets) element.ariaPressed = length === lengthMs;
    set(live, { "aria-pressed": `${endMs === null}` });
  }

  async function refresh() {
    const { from, to } = bounds();
    // A week is costly to add up, and gains a pixel only every few minutes.
    const unchanged = fetched.lengthMs === lengthMs && Math.abs(to - fetched.to) < lengthMs / 500;
    if (gestures.busy() || (unchanged && Math.abs(now() - fetched.at) < MINUTE)) return;
    try {
      const asked = { lengthMs, to, at: now() };
      const buckets = Math.min((chart.surface.clientWidth || 800) / 2, lengthMs / 200);
      const { alerts, moreAlerts, ...scores } = await fetchSeries(
        camera,
        from,
        to,
        buckets,
        signal,
      );
      [data, fetched] = [{ ...scores, marks: alerts.map(markOf(camera)) }, asked];
      const nothing = !scores.series.length && "Nothing was watched in this time.";
      fill(
        remark,
        moreAlerts ? "Only the newest alerts are marked. Zoom in for the others." : nothing,
      );
    } catch (error) {
      fill(remark, `The timeline could not be loaded. ${sentence(error.message)}`);
    }
    // Drawing replaces the marks, one of which may be pressed or focused.
    if (!gestures.busy() && !chart.surface.querySelector("a:focus")) draw();
  }

  /** `picked` are the address's keys for this view, if the picker has given them. */
  function look(end, length, picked) {
    lengthMs = length;
    endMs = end === null || end >= now() ? null : end;
    const seconds = (time) => endMs && Math.round(time / SECOND) * SECOND;
    keys = picked ?? rangeKeys(seconds(endMs - lengthMs), seconds(endMs));
    draw();
    fetchSoon();
  }
  function noteRange() {
    picker.show(keys);
    if (!signal.aborted) note(["cameras", camera], keys);
  }
  function zoom(factor, share) {
    const length = clamp(lengthMs * factor, SHORTEST_MS, LONGEST_MS);
    look(bounds().to - (1 - share) * (lengthMs - length), length);
  }
  const step = (factor) => () =>
    endMs === null
      ? look(null, clamp(lengthMs * factor, SHORTEST_MS, LONGEST_MS))
      : zoom(factor, 0.5);

  const presets = PRESETS.map(([title, length]) => [
    button(title, () => look(endMs, length)),
    length,
  ]);
  const live = button("Now", () => look(null, lengthMs), { symbol: "live" });
  const gestures = listenToGestures(chart, {
    pan: (share) => look(bounds().to + share * lengthMs, lengthMs),
    zoom,
    hover(share) {
      pointedAt = share;
      chart.point(share === null ? at : bounds().from + share * lengthMs);
    },
  });
  const whole = recorded && [recorded[1], clamp(recorded[1] - recorded[0], SHORTEST_MS, LONGEST_MS)];
  if (whole && onlyRecorded) [endMs, lengthMs] = whole;
  if (at) [endMs, lengthMs] = [Math.min(at + MINUTE, now()), 2 * MINUTE];
  if (Object.values(rangeOf(keys)).some(Boolean)) [endMs, lengthMs] = viewOf(keys);
  const picker = rangePicker(keys, (picked) => look(...viewOf(picked), picked), "Go to a time");
  const hurry = poll(refresh, REFRESH_MS, signal);
  const fetchSoon = debounce(() => {
    noteRange();
    hurry();
  }, 150);
  draw();

  const tools = h(
    ".row.zoom",
    presets.map(([element]) => element),
    button("Zoom out", step(2), { symbol: "minus", bare: true }),
    button("Zoom in", step(0.5), { symbol: "add", bare: true }),
    whole && button("Recordings", () => look(...whole)),
    live,
  );
  return h(
    "section.card.timeline",
    h("header.heading", h(".grow", h("h2", "Timeline"), range), picker.element, tools),
    chart.element,
    remark,
  );
}
