// The review queue: filters, the list, and the selected alert.

import { fill, h } from "../core/dom.js";
import { latestOnly } from "../core/poll.js";
import { guardLeaving, href, note } from "../core/route.js";
import { session } from "../core/session.js";
import { attempt, button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { alertDetail } from "./detail.js";
import { filterBar, filtersOf } from "./filters.js";
import { hasOwnVerdict } from "./history.js";
import { listenToKeys, showKeys } from "./keys.js";
import { alertQueue } from "./queue.js";
import { pressGuard, undoVerdict } from "./verdict.js";

// As in review.css: from here up, the list and the alert are side by side.
const WIDE = matchMedia("(min-width: 901px)");

const NOTHING = {
  pending: ["check", "Nothing to review", "New alerts appear here as they happen."],
  real: ["review", "No real alerts", "Alerts that are judged real are kept here."],
  false_alarm: [
    "review",
    "No false alarms",
    "After a false alarm, similar alerts stop notifying on that camera.",
  ],
  suppressed: [
    "muted",
    "Nothing is suppressed",
    "Alerts that are like a false alarm notify nobody, and are kept here.",
  ],
  all: ["review", "No alerts", "Alerts appear here as they happen."],
};

export function reviewPage({ id, query, signal }) {
  const review = Object.hasOwn(NOTHING, query.review) ? query.review : "pending";
  const filters = filtersOf(query, review);
  const pane = h(".pane");
  const fresh = latestOnly(signal);
  const judged = [];
  const undoing = pressGuard();
  let selected;
  let detail;

  const queue = alertQueue(
    filters,
    {
      hrefOf: (each) => href(["alerts", each], query),
      onPick(each) {
        // On a phone the alert covers the list, so Back has to lead to the list.
        if (!WIDE.matches) history.pushState(null, "", location.href);
        choose(each);
      },
      onChange: ([first]) => !selected && first && WIDE.matches && choose(first.id, false),
      whenEmpty: () =>
        Object.keys(filters).some((key) => key !== "review")
          ? empty(
              "search",
              "No alerts match",
              null,
              h("a.button", { href: href(["alerts"], { review }) }, "Clear the filters"),
            )
          : empty(...NOTHING[review]),
    },
    signal,
  );

  const hooks = {
    drafts: new Map(),
    canUndo: () => judged.length > 0,
    async onJudged(alert) {
      queue.several.forgetLast();
      if (hasOwnVerdict(alert)) judged.push(alert.id);
      const unjudged = (each) =>
        !each.verdict && (!filters.review || each.review === filters.review);
      const next = (await queue.neighbour(1, unjudged)) ?? (await queue.neighbour(-1, unjudged));
      if (next && stillOn(alert.id)) choose(next.id);
    },
    undo: () => undoing.run(undo),
  };

  // Taking the field away from somebody who types would turn the letters into shortcuts.
  const stillOn = (each) => selected === each && !signal.aborted && !detail?.isWriting();

  async function undo() {
    const from = selected;
    const target = hasOwnVerdict(detail.alert()) ? from : judged.at(-1);
    const forget = () => judged.includes(target) && judged.splice(judged.lastIndexOf(target), 1);
    await undoVerdict(target).catch((error) => {
      if ([404, 409].includes(error.status)) forget();
      throw error;
    });
    forget();
    toast("Verdict undone");
    if (stillOn(from)) choose(target);
  }

  function choose(each, sudden = true) {
    selected = each;
    note(["alerts", each], query);
    detail = alertDetail(each, { known: queue.find(each), sudden }, hooks, fresh());
    fill(pane, stepper, detail.element);
    page.classList.add("chosen");
    queue.mark(each);
    if (!WIDE.matches) scrollTo(0, 0);
  }

  const move = (by) => async () => {
    const from = selected;
    const next = await queue.neighbour(by);
    if (next && stillOn(from)) choose(next.id);
  };
  const stepper = h(
    ".row.stepper",
    h("a.button", { href: href(["alerts"], query) }, icon("back"), "Queue"),
    h("span.grow"),
    button("Newer", move(-1)),
    button("Older", move(1)),
  );
  const split = h(".split", queue.element, pane);
  const page = h(".page.review", filterBar(query, review, signal), split);
  const [down, up] = [1, -1].map((by) => () => attempt(queue.element, move(by)));
  listenToKeys(
    () => ({
      ...detail?.keys(),
      // On a phone the alert covers the list, and with it what is ticked.
      ...(session.may_review && queue.element.offsetParent && queue.several.keys(selected)),
      ...{ j: down, arrowdown: down, k: up, arrowup: up, "?": showKeys },
    }),
    signal,
  );
  guardLeaving(() => hooks.drafts.size > 0 && "A note is not saved.", signal);
  if (id) choose(id, false);
  return page;
}
