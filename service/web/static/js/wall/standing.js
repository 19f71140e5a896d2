// What a camera's state comes to, in a word, and its place on the wall.

import { KINDS } from "../core/kinds.js";
import { capital } from "../core/words.js";

// A camera counts as unusual for this many steps of its trace, so it does not bob up and down.
const RECENT_STEPS = 6;
export const UNUSUAL_FROM = 0.8;

const isUnusual = ({ trace, unusual }) =>
  Math.max(unusual, ...trace.slice(-RECENT_STEPS)) >= UNUSUAL_FROM;

/** Whether verdicts, or disarming in time, have settled that an alert needs nobody. */
export const isDismissed = (alert) => alert.suppressed || alert.false_alarm || alert.called_off;

/** Why a camera that is online is not fully watched. Empty if it is. */
export function gapOf({ not_running: names, detail, tamper }) {
  if (detail && !tamper) return capital(detail);
  return names.length ? `Not running: ${names.join(", ")}` : "";
}

/** `rank` is lowest for the most pressing. `veil` is set if the picture must not pass for live. */
export function standingOf(tile) {
  const { alert, status, tamper } = tile;
  const seen = alert && !KINDS[alert.kind].fault ? alert : null;
  const say = (rank, group, tone, symbol, text, veil) => ({
    rank,
    group,
    tone,
    symbol,
    text,
    veil,
  });
  if (status === "recorded") return say(6, "recorded", "quiet", "clock", "Replayed", true);
  if (status === "offline") return say(2, "faulty", "bad", "offline", "Offline", true);
  if (seen && !isDismissed(seen)) return say(0, "alerting", "warn", "alert", "Alert");
  if (tamper) return say(1, "faulty", "bad", "tamper", capital(tamper));
  if (status === "degraded") return say(2, "faulty", "bad", "alert", "Rules not running", true);
  if (status === "connecting") return say(4, "faulty", "quiet", "clock", "Connecting", true);
  if (tile.scores_stale) return say(2, "faulty", "bad", "clock", "Not scored", true);
  if (gapOf(tile)) return say(isUnusual(tile) ? 3 : 4, "partly", "warn", "info", "Partly watched");
  if (tile.picture_stale) return say(3, "watching", "warn", "clock", "Delayed");
  if (seen?.false_alarm) return say(3, "watching", "quiet", "close", "False alarm");
  if (seen?.called_off) return say(3, "watching", "quiet", "disarmed", "Called off");
  if (seen) return say(3, "watching", "quiet", "muted", "Suppressed");
  if (tile.learning !== null)
    return say(
      isUnusual(tile) ? 3 : 5,
      "learning",
      "info",
      "learn",
      `Learning ${Math.floor(100 * tile.learning)}%`,
    );
  if (isUnusual(tile)) return say(3, "watching", "warn", "live", "Unusual");
  return say(5, "watching", "good", "check", "Calm");
}

export const UNKNOWN = { tone: "quiet", symbol: "unplugged", text: "Unknown", veil: true };
