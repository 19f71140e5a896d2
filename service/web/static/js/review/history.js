// An alert's verdicts and notes, each with its author, and why it was suppressed.

import { h } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { moment } from "../core/time.js";
import { notice } from "../ui/states.js";
import { REVIEWS, whatItSaw } from "./labels.js";

const OTHER_ENTRIES = { note: "Note", undo: "Verdict undone" };

export const hasOwnVerdict = ({ history }) =>
  history.some(({ action, by, undone }) => action in REVIEWS && by === session.name && !undone);

const stepsOf = (alert) => alert.history.length + Boolean(alert.acknowledged) + !alert.held;

/** Replies overtake each other, and what people do to an alert makes no new revision. */
export const isOlder = (alert, known) =>
  (alert.revision - known.revision || stepsOf(alert) - stepsOf(known)) < 0;

/** What a false alarm does to later alerts of a rule or of the usual hours. */
export function silencingOf({ kind, objects }) {
  if (KINDS[kind].scored || KINDS[kind].fault) return "";
  const fixed = whatItSaw({ objects: objects.filter((each) => each.fixed) });
  const effect = fixed
    ? `only what has not moved (${fixed}), and only in that place`
    : "nothing here, as only a thing that never moved can be silenced";
  const lasting = kind === "rule" ? "The rule goes" : "Unusual hours go";
  return `A false alarm silences ${effect}. ${lasting} on alerting.`;
}

const signed = ({ by, at }) => [" by ", h("bdi", by), `, ${moment(at)}.`];

export function historyOf({ history }) {
  const inForce = history.findLast(({ action, undone }) => action in REVIEWS && !undone);
  const items = history.map((entry) => {
    const { action, undone, note } = entry;
    const past = action in REVIEWS && entry !== inForce;
    const title = h(past ? "s" : "strong", REVIEWS[action]?.title ?? OTHER_ENTRIES[action]);
    const fate = past && (undone ? " Undone." : " Overruled.");
    return h("li", title, h("span.hint", signed(entry), fate), note && h("blockquote", note));
  });
  const attributes = { "aria-label": "History", tabindex: 0 };
  return items.length > 0 && h("ol.history", attributes, items.reverse());
}

export function suppressionOf({ suppressed_by: cause, suppressing_verdict: verdict, review }) {
  if (review !== "suppressed") return null;
  const link = { href: href(["alerts", cause], { review: "false_alarm" }) };
  return notice(
    "info",
    "muted",
    h("strong", "Nobody was notified. "),
    ["It is like ", h("a", link, "an earlier alert"), " that was judged a false alarm"],
    verdict ? signed(verdict) : ".",
    verdict?.note && [" The latest note on it:", h("blockquote", verdict.note)],
  );
}
