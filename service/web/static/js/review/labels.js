// The words and symbols for an alert.

import { capital } from "../core/words.js";
import { badge } from "../ui/states.js";

export const REVIEWS = {
  pending: { title: "To review", tone: "warn", symbol: "review" },
  real: { title: "Real", tone: "bad", symbol: "alert" },
  false_alarm: { title: "False alarm", tone: "quiet", symbol: "close" },
  suppressed: { title: "Suppressed", tone: "quiet", symbol: "muted" },
};

export const titleOf = (alert) => capital(alert.label || alert.kind);

export function reviewBadge({ review }) {
  const { title, tone, symbol } = REVIEWS[review];
  return badge(tone, symbol, title);
}

export const protectedBadge = (alert) => alert.protected && badge("info", "lock", "Protected");

export const ongoingBadge = (alert) => alert.state === "open" && badge("bad", "live", "Ongoing");
