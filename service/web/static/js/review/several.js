// Ticking alerts in the queue, to give them one verdict.

import { post } from "../core/api.js";
import { h, refiller } from "../core/dom.js";
import { announce } from "../core/news.js";
import { count, sentence } from "../core/words.js";
import { ask } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { toast } from "../ui/toast.js";

// As in the API.
const MAX_AT_ONCE = 100;
const PATIENCE_MS = 120_000;
const UNDOING = " You can undo the verdicts, but the alerts stay acknowledged.";
const VERDICTS = {
  real: { as: "real", effect: "Similar alerts will notify, even if they were silenced." },
  false_alarm: {
    as: "false",
    effect:
      "Each one silences similar alerts on its camera, which then notify nobody. For a rule, " +
      "that is only a thing that never moved. Leave out any that you are not sure of.",
  },
};

/** Resolves to the ids that were changed. */
async function send(route, body) {
  const { changed, refused } = await post(route, body, { timeoutMs: PATIENCE_MS });
  for (const alert of changed) announce("judged", alert);
  announce("verdict");
  const reasons = Object.values(refused);
  if (reasons.length)
    toast(`${count(reasons.length, "alert")} left out. ${sentence(reasons[0])}`, { failed: true });
  return changed.map(({ id }) => id);
}

/** `listed()` gives the ids that may be ticked together, from the top. */
export function severalAlerts(listed) {
  const ticked = new Set();
  const boxes = new Map();
  const status = h("span.grow", { role: "status" });
  const restatus = refiller(status);
  let lastTicked;
  // The last verdict on several, while it can be undone here.
  let last = null;

  function tick(ids, on) {
    for (const id of ids) {
      if (!on) ticked.delete(id);
      else if (ticked.size < MAX_AT_ONCE) ticked.add(id);
    }
    if (on && ids.some((id) => !ticked.has(id)))
      toast(`At most ${MAX_AT_ONCE} alerts are judged at once`, { failed: true });
    show();
  }

  function show() {
    for (const [id, box] of boxes) box.checked = ticked.has(id);
    const ids = listed();
    all.checked = ticked.size > 0;
    all.indeterminate = all.checked && ids.some((id) => !ticked.has(id));
    const undoable = !ticked.size && last;
    const text = undoable
      ? `${count(last.ids.length, "alert")} judged ${last.as}`
      : ticked.size
        ? `${ticked.size} ticked`
        : "Tick alerts to judge several";
    restatus(text, () => text);
    real.hidden = wrong.hidden = !ticked.size;
    undo.hidden = !undoable;
    element.hidden = !ids.length && !ticked.size && !last;
  }

  function judge(value) {
    const { as, effect } = VERDICTS[value];
    const title = `Judge ${count(ticked.size, "alert")} ${as}?`;
    ask(title, h("p", effect, UNDOING), `Judge ${as}`, async () => {
      const alerts = [...ticked];
      if (!alerts.length) return;
      const ids = await send("review/verdicts", { alerts, value });
      last = ids.length ? { ids, as } : null;
      tick(alerts, false);
    });
  }

  const toggleAll = () => (ticked.size ? tick([...ticked], false) : tick(listed(), true));
  const all = h("input", { type: "checkbox", "aria-label": "Tick all", onclick: toggleAll });
  const real = button("Real", () => judge("real"), { "aria-label": "Ticked are real" });
  const wrong = button("False alarm", () => judge("false_alarm"), {
    "aria-label": "Ticked are false",
  });
  async function undoAll() {
    const ids = await send("review/undo", { alerts: last.ids });
    toast(`${count(ids.length, "verdict")} undone`);
    last = null;
    show();
  }
  const undo = button("Undo all", undoAll, { symbol: "undo" });
  const element = h(".several", { hidden: true }, h("label.tick", all), status, real, wrong, undo);

  /** With Shift, also those between it and the last one pressed. */
  function boxFor(id, label) {
    function onclick({ target, shiftKey }) {
      const ids = listed();
      const [low, high] = [id, lastTicked].map((each) => ids.indexOf(each)).sort((a, b) => a - b);
      tick(shiftKey && low >= 0 ? ids.slice(low, high + 1) : [id], target.checked);
      lastTicked = id;
    }
    boxes.set(id, h("input", { type: "checkbox", "aria-label": label, onclick }));
    return h("label.tick", boxes.get(id));
  }

  return {
    element,
    boxFor,
    show,
    /** Somebody has judged it meanwhile, and is not to be overruled unseen. */
    untick: (id) => ticked.delete(id),
    clear() {
      boxes.clear();
      ticked.clear();
    },
    /** After a single verdict, U undoes that one. */
    forgetLast() {
      last = null;
      show();
    },
    keys: (selected) => ({
      x: () => boxes.get(selected)?.click(),
      "*": toggleAll,
      ...(last && !ticked.size && { u: () => undo.click() }),
      ...(ticked.size && { r: () => real.click(), f: () => wrong.click(), escape: toggleAll }),
    }),
  };
}
