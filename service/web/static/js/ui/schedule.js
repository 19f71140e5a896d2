// Weekly hours and their time zone, in words and as fields. A period is {days, from, to}.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital } from "../core/words.js";
import { VERBATIM, button, field, ticks } from "./forms.js";

export const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const NIGHTS = { days: DAYS, from: "22:00", to: "06:00" };
const HOW =
  "A period that runs overnight belongs to the day on which it starts. " +
  "Midnight to midnight is the whole day.";

export const ownZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

const shown = (time) => time.slice(0, 5).replace("24:00", "00:00");

export function periodInWords({ days, from = "00:00", to = "24:00" }) {
  const run = days.length > 2 && DAYS.join().includes(days.join());
  const listed = run
    ? [days[0], days.at(-1)].map(capital).join(" to ")
    : days.map(capital).join(", ");
  const [start, end] = [from, to].map(shown);
  const overnight = end < start && end !== "00:00" ? " the next day" : "";
  const hours = start === end ? "all day" : `${start} to ${to.slice(0, 5)}${overnight}`;
  return `${days.length === 7 ? "Every day" : listed}, ${hours}`;
}

/** Text and not a select, as the browser and the server know some zones by different names. */
export function zoneField(zone, hint) {
  const input = h("input", { name: "timezone", list: "time-zones", value: zone, ...VERBATIM });
  const zones = Intl.supportedValuesOf("timeZone").map((value) => h("option", { value }));
  const element = field("Time zone", input, hint);
  element.append(h("datalist", { id: "time-zones" }, zones));
  return { element, input, value: () => input.value.trim() || null };
}

/** `key` is the setting's, by which a refusal finds these fields. */
export function periodFields(key, periods) {
  const list = h(".stack");
  const rows = new Set();

  function add({ days, from, to }) {
    const chosen = ticks(
      "Days",
      DAYS.map((day) => [day, capital(day)]),
      days,
    );
    const [start, end] = [from, to].map((time) => h("input", { type: "time", value: shown(time) }));
    function read() {
      const refuse = (text) => new ApiError(422, `${key}: ${text}`);
      if (!chosen.chosen().length) throw refuse("a period has no day; tick one, or remove it");
      if (!start.value || !end.value) throw refuse("a period lacks a time; fill it in");
      if (start.value === "00:00" && end.value === "00:00") return { days: chosen.chosen() };
      if (start.value === end.value) throw refuse("for the whole day, give midnight as both times");
      // With seconds, 12:00 to 11:00 is not taken for a doubtful am or pm.
      return { days: chosen.chosen(), from: `${start.value}:00`, to: `${end.value}:00` };
    }
    function drop() {
      rows.delete(read);
      row.remove();
      more.focus();
    }
    const bin = button("Remove the period", drop, { symbol: "trash", bare: true });
    const row = h(
      ".period",
      chosen.element,
      h(".row", field("From", start), field("To", end), bin),
    );
    rows.add(read);
    list.append(row);
  }

  function value() {
    if (!rows.size) throw new ApiError(422, `${key}: add at least one period`);
    return [...rows].map((read) => read());
  }

  const more = button("Add a period", () => add(NIGHTS), { symbol: "add" });
  (periods?.length ? periods : [NIGHTS]).forEach(add);
  const about = { name: key, "aria-label": "Schedule" };
  return { element: h("fieldset.picker", about, list, h("p.hint", HOW), h(".row", more)), value };
}
