// Whether the system earns its keep: alerts, verdicts, answers and time watched.

import { get, getAll, urlOf } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { go } from "../core/route.js";
import { DAY, KNOWN_ZONE, iso, now } from "../core/time.js";
import { button, field, select } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { card, empty, load, notice } from "../ui/states.js";
import { cameraTable, periodOf, totals } from "./figures.js";
import { noisyCard } from "./noisy.js";

const ALPHABET = new Intl.Collator(undefined, { numeric: true });
const MEANING =
  "Judged false is a share of the alerts that somebody judged. False a day counts anomalies only, " +
  "as the setting does not govern rules. Acknowledged in is the median, from an alert's start. " +
  "A camera is not watched while it is offline, covered or frozen, all its detectors are " +
  "learning, or oddframe is down or overloaded.";
const PARTIAL = "Part of this period is not on record any more, and is left out of the totals.";

/** Whole days, unlike the ranges of other pages: a report's days are its cameras' own. */
function periods() {
  const today = now() - new Date(now()).getTimezoneOffset() * 60_000;
  const ago = (days) => iso(today - days * DAY).slice(0, 10);
  const intoMonth = new Date(today).getUTCDate();
  const firstOf = (day) => `${day.slice(0, 8)}01`;
  return [
    ["Yesterday", ago(1), ago(1)],
    ["Last 7 days", ago(6), ago(0)],
    ["Last 30 days", ago(29), ago(0)],
    ["This month", firstOf(ago(0)), ago(0)],
    ["Last month", firstOf(ago(intoMonth)), ago(intoMonth)],
  ].map(([title, ...days]) => [days.join(" "), title]);
}

function periodPicker({ since = "", until = "" }, timezone) {
  const choices = periods();
  const chosen = choices.find(([days]) => days === `${since} ${until}`)?.[0];
  const pick = ([first, last]) => go(["reports"], { since: first, until: last, timezone });
  const usual = select(chosen ? choices : [["", "Other days"], ...choices], chosen, {
    onchange: () => pick(usual.value.split(" ")),
  });
  const dates = [since, until].map((value) => h("input", { type: "date", value, required: true }));
  function onsubmit(event) {
    event.preventDefault();
    pick(dates.map(({ value }) => value));
  }
  return h(
    "form.days.unprinted",
    { onsubmit },
    field("Period", usual),
    field("From", dates[0]),
    field("To", dates[1]),
    h("button", { type: "submit" }, "Show"),
  );
}

function contentOf(report, days, signal) {
  const { total, noisiest } = report;
  const cameras = report.cameras.toSorted((a, b) => ALPHABET.compare(a.name, b.name));
  if (!cameras.length) return empty("learn", "Nothing to report", "No camera was there then.");
  const cardOf = (id) =>
    noisyCard(
      cameras.find(({ camera }) => camera === id),
      days,
      signal,
    );
  const zones = [...new Set(cameras.map(({ timezone }) => timezone.replaceAll("_", " ")))];
  const zone = `Days are those of ${zones.length > 1 ? "each camera's own zone" : zones[0]}.`;
  return [
    !total.complete && notice("info", "info", PARTIAL),
    totals(total),
    noisiest.length > 0 && [h("h2", "Noisiest cameras"), h(".noisiest", noisiest.map(cardOf))],
    card("By camera and day", zone, cameraTable(cameras), h("p.hint", MEANING)),
  ];
}

export function reportsPage({ query, signal }) {
  const [period, actions, picker] = [h("p.hint.grow"), h(".row.unprinted"), h("div")];
  const content = h(".stack");
  async function show() {
    fill(picker, periodPicker(query, query.timezone));
    const zoned = (await getAll("cameras", {}, { signal })).some((camera) => camera.timezone);
    const timezone = query.timezone ?? (zoned ? null : KNOWN_ZONE);
    const asked = { since: query.since, until: query.until, timezone };
    const report = await get("report", asked, { signal, timeoutMs: 60_000 });
    const days = { since: report.since, until: report.until, timezone };
    const csv = urlOf("report.csv", days);
    fill(period, periodOf(report));
    fill(picker, periodPicker(report, query.timezone));
    fill(
      actions,
      button("Print", () => print()),
      h("a.button", { href: csv, download: true }, icon("download"), "CSV"),
    );
    return contentOf(report, days, signal);
  }
  load(content, show, signal);
  return h(".page.report", h(".heading", h("h1", "Report"), period, actions), picker, content);
}
