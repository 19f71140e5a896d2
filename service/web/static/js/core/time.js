// Times are milliseconds since 1970 by the server's clock, and are shown in the browser's zone.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
// A browser that does not know its zone gives a name that is no place's.
export const KNOWN_ZONE = /^(?!Etc\/Unknown).*\/|^UTC$/.test(ZONE) ? ZONE : null;

let skewMs = 0;

/** The Date header is good to about two seconds, so a smaller difference is left alone. */
export function hearServerTime(header) {
  const difference = Date.parse(header) + SECOND - Date.now();
  if (Math.abs(difference - skewMs) > 3 * SECOND) skewMs = difference;
}

export const now = () => Date.now() + skewMs;
export const iso = (time) => new Date(time).toISOString();

/** Null if it cannot be read. In an address, the plus of an offset arrives as a space. */
export const parseTime = (text = "") =>
  Date.parse(text.replace(/(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$/, "$1+$2")) || null;

function format(options) {
  const formatter = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (time) => formatter.format(new Date(time));
}

export const clock = format({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const minute = format({ hour: "2-digit", minute: "2-digit" });
export const day = format({ day: "numeric", month: "short" });
const date = format({ day: "numeric", month: "short", year: "numeric" });

export const moment = (time) => `${date(time)}, ${clock(time)}`;

/** The time alone if it is today. */
export function when(time, precision = clock) {
  return date(time) === date(now()) ? precision(time) : `${day(time)}, ${precision(time)}`;
}

export function duration(ms) {
  const length = Math.max(0, ms);
  if (length < 90 * SECOND) return `${Math.round(length / SECOND)}\u00a0s`;
  if (length < 90 * MINUTE) return `${Math.round(length / MINUTE)}\u00a0min`;
  if (length < 2 * DAY) return `${Math.round(length / HOUR)}\u00a0h`;
  return `${Math.round(length / DAY)}\u00a0days`;
}

export const ago = (time) => `${duration(now() - new Date(time))} ago`;
