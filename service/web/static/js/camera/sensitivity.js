// How many false alerts a day a camera may raise, with what that would have meant for the last day.

import { get, path } from "../core/api.js";
import { fill, h, set } from "../core/dom.js";
import { debounce, poll } from "../core/poll.js";
import { session } from "../core/session.js";
import { DAY, duration } from "../core/time.js";
import { count, sentence } from "../core/words.js";
import { button } from "../ui/forms.js";
import { card } from "../ui/states.js";
import { toast } from "../ui/toast.js";

const RATES = [0.03, 0.14, 0.33, 0.5, 1, 2, 5, 10, 25, 100];
const RETRY_MS = 2000;

const ratesWith = (own) => [...new Set([...RATES, own])].sort((a, b) => a - b);

function rateInWords(perDay) {
  const often =
    perDay >= 1
      ? `${count(perDay, "false alert")} a day`
      : `1 false alert in ${Number((1 / perDay).toFixed(perDay > 0.5 ? 1 : 0))} days`;
  return `About ${often}`;
}

function previewInWords({ would_raise: would, raised, coverage, caveats }) {
  if (!coverage)
    return h(
      "p",
      "There is no preview yet, as no scores of the last 24 hours could have raised an alert.",
    );
  const scored =
    coverage < 0.95 ? ` Only ${duration(coverage * DAY)} of that time could raise any.` : "";
  return [
    h(
      "p",
      "This would have raised ",
      h("strong", count(would, "alert")),
      ` in the last 24 hours. The camera raised ${raised}.${scored}`,
    ),
    caveats.length > 0 &&
      h(
        "details.hint",
        h("summary", "How far to trust this"),
        caveats.map((text) => h("p", text)),
      ),
  ];
}

export function sensitivityCard(id, tuner, signal) {
  const { false_alerts_per_day: saved, thresholds } = tuner.now;
  const fixed = Object.entries(thresholds)
    .map(([name, level]) => `${name} at ${level}`)
    .join(", ");
  const hint = fixed
    ? `Thresholds follow this, but for those that are fixed: ${fixed}.`
    : "Each detector's threshold follows this.";
  const words = h("strong", rateInWords(saved));
  if (!session.admin) return card("Sensitivity", "An admin sets how readily it alerts.", words);

  let rates = ratesWith(saved);
  const chosen = () => rates[slider.value];
  const preview = h(".preview", { role: "status" }, h("p.hint", "Working out the preview…"));
  let previewed;
  let seen = tuner.now;

  // One at a time, since a replay keeps the server busy even when nobody waits for it.
  async function refresh() {
    const rate = chosen();
    if (rate === previewed) return;
    try {
      const reply = await get(
        path`cameras/${id}/preview`,
        { false_alerts_per_day: rate },
        { signal, timeoutMs: 60_000 },
      );
      fill(preview, previewInWords(reply));
    } catch (error) {
      if (error.status === 429) return;
      fill(preview, h("p", `There is no preview. ${sentence(error.message)}`));
      if (error.passing) return;
    }
    previewed = rate;
    show();
  }

  function show() {
    fill(words, rateInWords(chosen()));
    set(slider, { "aria-valuetext": words.textContent });
    set(preview, { "aria-busy": previewed !== chosen() && "true" });
    save.disabled = chosen() === seen.false_alerts_per_day;
  }

  async function store() {
    const describe = (tuning) => h("p", rateInWords(tuning.false_alerts_per_day));
    if (await tuner.replace({ false_alerts_per_day: chosen() }, { seen, describe }))
      toast("Sensitivity saved");
    seen = tuner.now;
    const rate = seen.false_alerts_per_day;
    rates = ratesWith(rate);
    Object.assign(slider, { max: rates.length - 1, value: rates.indexOf(rate) });
    show();
  }

  const slider = h("input", {
    type: "range",
    min: 0,
    max: rates.length - 1,
    value: rates.indexOf(saved),
    "aria-label": "Sensitivity",
  });
  const save = button("Save sensitivity", store, { look: ".primary" });
  set(slider, { oninput: show });
  set(slider, { oninput: debounce(poll(refresh, RETRY_MS, signal), 250) });
  show();
  const scale = h(
    ".scale",
    slider,
    h("span.hint", "Fewer false alerts"),
    h("span.hint", "Fewer missed"),
  );
  return card("Sensitivity", hint, words, scale, preview, h(".actions", save));
}
