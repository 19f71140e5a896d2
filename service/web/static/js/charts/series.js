// A camera's history, fetched at the resolution of a chart.

import { get, path } from "../core/api.js";
import { clamp } from "../core/dom.js";
import { SECOND, iso, now } from "../core/time.js";

const MOST_BUCKETS = 1000;
// The newest video is not scored yet, which is no hole.
const LAG_MS = 4 * SECOND;
// Less than both of these is rounding, or a hiccup that no chart of this length could show.
const LEAST_MISSED_MS = SECOND;
const LEAST_MISSED_SHARE = 0.002;

/** The share of a point's time that was scored, not counting what is too new. */
function scoredShare(start, end, coverage, scoredUntil) {
  const dueMs = Math.min(end, scoredUntil) - start;
  const missedMs = dueMs - coverage * (end - start);
  const leastMs = Math.max(LEAST_MISSED_MS, LEAST_MISSED_SHARE * dueMs);
  return missedMs < leastMs ? 1 : 1 - missedMs / dueMs;
}

export async function fetchSeries(camera, from, to, buckets, signal) {
  const query = {
    since: iso(from),
    until: iso(to),
    buckets: clamp(Math.round(buckets), 1, MOST_BUCKETS),
  };
  const scoredUntil = now() - LAG_MS;
  const reply = await get(path`cameras/${camera}/timeline`, query, { signal });
  const startOf = (n) => Date.parse(reply.since) + n * reply.bucket_s * SECOND;
  const series = reply.series.map(({ detector, peak, threshold, coverage }) => ({
    name: detector,
    points: peak.flatMap((score, n) =>
      score === null
        ? []
        : {
            start: startOf(n),
            end: startOf(n + 1),
            score,
            threshold: threshold[n],
            scored: scoredShare(startOf(n), startOf(n + 1), coverage[n], scoredUntil),
          },
    ),
  }));
  return {
    series,
    known: [from, Math.min(to, scoredUntil)],
    alerts: reply.alerts,
    moreAlerts: reply.more_alerts,
  };
}
