// A choice of a range of time, in the browser's zone.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { PERIODS, fromFields, namedRanges, rangeKeys, rangeOf, toFields } from "../core/range.js";
import { ZONE, minute, now, when } from "../core/time.js";
import { ask } from "./dialog.js";
import { field } from "./forms.js";

function inWords({ from, to }) {
  if (from && to) return `${when(from, minute)} to ${when(to, minute)}`;
  return from ? `Since ${when(from, minute)}` : `Before ${when(to, minute)}`;
}

function askForRange({ from, to }, onPick) {
  const values = [from ? toFields(from) : [toFields(now())[0]], to ? toFields(to) : []];
  const dates = { type: "date", min: "1971-01-01", max: "9998-12-31" };
  const inputs = [
    h("input", { ...dates, value: values[0][0], required: true }),
    h("input", { type: "time", value: values[0][1] }),
    h("input", { ...dates, value: values[1][0] }),
    h("input", { type: "time", value: values[1][1] }),
  ];
  const labels = ["From date", "From time", "To date", "To time"];
  const fields = [
    h(
      ".range-fields",
      inputs.map((input, n) => field(labels[n], input)),
    ),
    h("p.hint", `A date alone means that whole day. Times are those of ${ZONE.replaceAll("_", " ")}.`),
  ];
  ask("Go to a time", fields, "Show", async () => {
    const range = fromFields(...inputs.map((input) => input.value));
    if (range.to <= range.from) throw new ApiError(400, "the end must be after the start");
    onPick(rangeKeys(range.from, range.to));
  });
}

/**
 * `onPick` gets {period, since, until}, to be spread over the address's `query`. `open` is the
 * title of no range, and `show(query)` follows a range that has changed in another way.
 */
export function rangePicker(query, onPick, open = "Any time") {
  const element = h("select.range-picker", { "aria-label": "Period" });
  let shown;
  let choices;

  function show(next) {
    shown = next;
    const range = rangeOf(shown);
    const rolling = PERIODS.has(shown.period);
    const named = namedRanges().map(([title, from, to]) => ({
      title,
      keys: rangeKeys(from, to),
      chosen: !rolling && from === range.from && to === range.to,
    }));
    choices = [
      { title: open, keys: rangeKeys(null, null), chosen: !range.from && !range.to },
      ...named,
      ...[...PERIODS].map(([period, [title]]) => ({
        title,
        keys: { ...rangeKeys(null, null), period },
        chosen: period === shown.period,
      })),
    ];
    if (!choices.some(({ chosen }) => chosen))
      choices.push({ title: inWords(range), keys: rangeKeys(range.from, range.to), chosen: true });
    choices.push({ title: "Date and time…" });
    const option = ({ title, keys, chosen }) =>
      new Option(title, keys?.period ?? title, false, chosen);
    fill(element, choices.map(option));
  }

  function pick(keys) {
    show(keys);
    onPick(keys);
  }
  element.onchange = () => {
    const { keys } = choices[element.selectedIndex];
    if (keys) return pick(keys);
    show(shown);
    return askForRange(rangeOf(PERIODS.has(shown.period) ? {} : shown), pick);
  };
  show(query);
  return { element, show };
}
