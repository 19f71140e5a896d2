// The words and symbols for an alert.

import { capital, count } from "../core/words.js";
import { badge } from "../ui/states.js";

export const REVIEWS = {
  pending: { title: "To review", tone: "warn", symbol: "review" },
  real: { title: "Real", tone: "bad", symbol: "alert" },
  false_alarm: { title: "False alarm", tone: "quiet", symbol: "close" },
  suppressed: { title: "Suppressed", tone: "quiet", symbol: "muted" },
};

/** The usual hours give only the class as their label. */
export const titleOf = ({ label, kind }) =>
  capital(kind === "hours" ? `${label} at an unusual hour` : label || kind);

/** "2 people, 1 bicycle" */
export function whatItSaw({ objects }) {
  const counts = new Map();
  for (const each of objects) counts.set(each.class, (counts.get(each.class) ?? 0) + 1);
  return [...counts].map(([name, n]) => count(n, name)).join(", ");
}

export function reviewBadge({ review }) {
  const { title, tone, symbol } = REVIEWS[review];
  return badge(tone, symbol, title);
}

export const protectedBadge = (alert) => alert.protected && badge("info", "lock", "Protected");

export const ongoingBadge = (alert) => alert.state === "open" && badge("bad", "live", "Ongoing");
