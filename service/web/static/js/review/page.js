// The review queue: filters, the list, and the selected alert.

import { cameras, historyChoices } from "../core/cameras.js";
import { fill, h, refiller } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { latestOnly } from "../core/poll.js";
import { go, guardLeaving, href, note } from "../core/route.js";
import { attempt, button, select } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { alertDetail } from "./detail.js";
import { hasOwnVerdict } from "./history.js";
import { listenToKeys, showKeys } from "./keys.js";
import { REVIEWS } from "./labels.js";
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

function filterBar(query, review, signal) {
  const tabs = Object.keys(NOTHING).map((name) => {
    const link = {
      href: href(["alerts"], { ...query, review: name }),
      "aria-current": name === review && "page",
    };
    return h("a", link, REVIEWS[name]?.title ?? "All");
  });
  const choice = (key, label, choices) =>
    select(choices, query[key] ?? "", {
      "aria-label": label,
      onchange: ({ target }) => go(["alerts"], { ...query, [key]: target.value }),
    });
  const kinds = Object.entries(KINDS).map(([kind, { title }]) => [kind, title]);
  const camera = choice("camera", "Camera", []);
  const reoffer = refiller(camera);
  function offerCameras() {
    const choices = historyChoices(query.camera);
    const option = ([id, name]) => new Option(name, id, false, id === (query.camera ?? ""));
    reoffer(choices, () => choices.map(option));
  }
  offerCameras();
  cameras.addEventListener("change", offerCameras, { signal });
  return h(
    ".heading.filters",
    h("h1", "Review"),
    h("nav.tabs", { "aria-label": "Verdict" }, tabs),
    camera,
    choice("kind", "Kind", [["", "All kinds"], ...kinds]),
    button("Keys", showKeys, { key: "?", look: ".keys" }),
  );
}

export function reviewPage({ id, query, signal }) {
  const review = Object.hasOwn(NOTHING, query.review) ? query.review : "pending";
  const filters = {
    review: review === "all" ? null : review,
    camera: query.camera,
    kind: query.kind,
  };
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
        query.camera || query.kind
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
    () => ({ ...detail?.keys(), j: down, arrowdown: down, k: up, arrowup: up, "?": showKeys }),
    signal,
  );
  guardLeaving(() => hooks.drafts.size > 0 && "A note is not saved.", signal);
  if (id) choose(id, false);
  return page;
}
