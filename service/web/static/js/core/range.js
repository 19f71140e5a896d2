// A range of time as a page's address holds it: `period`, which ends now, or `since` and `until`.

import { DAY, HOUR, iso, now, parseTime } from "./time.js";

const EVENING_HOUR = 18;
const MORNING_HOUR = 8;

export const PERIODS = new Map([
  ["hour", ["Last hour", HOUR]],
  ["day", ["Last 24 hours", DAY]],
  ["week", ["Last 7 days", 7 * DAY]],
]);

/** Counted on the calendar, since a day has 23 or 25 hours when the clocks change. */
function onDay(time, daysLater, hour = 0) {
  const at = new Date(time);
  return +new Date(at.getFullYear(), at.getMonth(), at.getDate() + daysLater, hour);
}

/** [title, from, to]. They go into the address as times, so a link means the same tomorrow. */
export const namedRanges = (time = now()) => [
  ["Today", onDay(time, 0), onDay(time, 1)],
  ["Last night", onDay(time, -1, EVENING_HOUR), onDay(time, 0, MORNING_HOUR)],
  ["Yesterday", onDay(time, -1), onDay(time, 0)],
];

/** An open end is null. */
export function rangeOf({ period, since, until }) {
  if (PERIODS.has(period)) return { from: now() - PERIODS.get(period)[1], to: null };
  const [from, to] = [since, until].map((text) => parseTime(text ?? ""));
  return from && to && from > to ? { from: to, to: from } : { from, to };
}

/** The keys to spread over an address's query. */
export function rangeKeys(from, to) {
  const [since, until] = [from, to].map((time) => time && iso(time).replace(".000", ""));
  return { period: null, since, until };
}

/** `since` and `until` for the API. */
export function rangeFilters(query) {
  const { from, to } = rangeOf(query);
  const { since, until } = rangeKeys(from, to);
  return { since, until };
}

const offsetMs = (time) => new Date(time).getTimezoneOffset() * 60_000;

/** What a date field and a time field show for `time`. */
export const toFields = (time) =>
  iso(time - offsetMs(time))
    .slice(0, 16)
    .split("T");

/**
 * The range that four fields mean. Without times it is whole days, and without a last date it
 * ends on the first, or on the next if the end's time is the earlier one. An hour that comes
 * twice is included both times.
 */
export function fromFields(firstDate, firstTime, lastDate, lastTime) {
  const local = (date, time) => +new Date(`${date}T${time || "00:00"}`);
  const from = local(firstDate, firstTime);
  const noon = local(lastDate || firstDate, "12:00");
  if (!lastTime) return { from, to: onDay(noon, 1) };
  const overnight = !lastDate && lastTime <= (firstTime || "00:00");
  const to = local(toFields(onDay(noon, overnight ? 1 : 0, 12))[0], lastTime);
  const again = to + offsetMs(to + 3 * HOUR) - offsetMs(to);
  return { from, to: again > to && toFields(again)[1] === lastTime ? again : to };
}
