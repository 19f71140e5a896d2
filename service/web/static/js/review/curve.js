// The scores around an alert. Pressing on them seeks the video.

import { scoreChart } from "../charts/chart.js";
import { fetchSeries } from "../charts/series.js";
import { fill, h, set } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { MINUTE, SECOND, now } from "../core/time.js";
import { sentence } from "../core/words.js";
import { titleOf } from "./labels.js";

const MARGIN_MS = 8 * SECOND;
const LONGEST_MS = 10 * MINUTE;

export function alertCurve(onSeek, signal) {
  const chart = scoreChart(150, { role: "img", "aria-label": "Activity around the alert" }, signal);
  const problem = h("p.hint");
  let from;
  let to;
  let peak;

  const seek = (event) =>
    event.buttons && onSeek(from + chart.shareAt(event.clientX) * (to - from));
  set(chart.surface, { onpointerdown: seek, onpointermove: seek });

  return {
    element: h(".stack.curve", chart.element, problem),
    point: chart.point,
    nearPeak: (time) => !peak || (time > peak.start - SECOND && time < peak.end + SECOND),
    /** Resolves to whether the scores came. */
    async show(alert) {
      const start = Date.parse(alert.start);
      const end = Math.min(alert.end ? Date.parse(alert.end) : now(), start + LONGEST_MS);
      [from, to] = [start - MARGIN_MS, Math.max(start, end) + MARGIN_MS];
      try {
        const { series, known } = await fetchSeries(alert.camera, from, to, 600, signal);
        const leading = series.find(({ name }) => name === alert.detector)?.points ?? [];
        peak = leading
          .filter((each) => each.end >= start && each.start <= end)
          .sort((a, b) => b.score - a.score)[0];
        chart.draw({
          from,
          to,
          series,
          known,
          marks: [
            { start, end, tone: KINDS[alert.kind].fault ? "bad" : "warn", label: titleOf(alert) },
          ],
        });
        fill(problem);
        return true;
      } catch (error) {
        fill(problem, `The chart could not be loaded. ${sentence(error.message)}`);
        return false;
      }
    },
  };
}
