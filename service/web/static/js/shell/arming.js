// Arming on every page: its state in the bar, the controls behind that, and the entry delay.

import { arming, armingWords, secondsLeft, setArming } from "../core/arming.js";
import { byName, cameras, nameOf } from "../core/cameras.js";
import { arrange, fill, h, refiller, set } from "../core/dom.js";
import { session } from "../core/session.js";
import { minute, when } from "../core/time.js";
import { dialog } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { badge } from "../ui/states.js";

const WHAT =
  "Disarming silences the usual hours, and the rules that count only while armed. " +
  "Everything else still alerts. What you set holds until the schedule's next change.";
const UNKNOWN = { tone: "quiet", symbol: "unplugged", text: "Arming unknown" };

/** The state of `scope`, with its buttons. `label` names it in them, for a screen reader. */
export function armingRow(scope, label, title) {
  const about = h(".grow");
  const reabout = refiller(about);
  const control = (action, verb, symbol) =>
    button(verb, () => setArming(action, scope), { symbol, "aria-label": `${verb}: ${label}` });
  const [arm, disarm] = [control("arm", "Arm", "armed"), control("disarm", "Disarm", "disarmed")];
  const resume = control("schedule", "By schedule");
  const controls = session.may_review && h(".actions", resume, arm, disarm);

  /** `members` are the states of its cameras. */
  function show(each, members = [each]) {
    const { tone, symbol, text, term } = each ? armingWords(each) : UNKNOWN;
    const by = each?.by && ["set by ", h("bdi", each.by), ` at ${when(each.since, minute)}`];
    const scheduled = members.some((member) => member?.scheduled);
    reabout([title?.(), text, term, each?.by, each?.since, scheduled], () => [
      h(".row", title && h("strong", h("bdi", title())), badge(tone, symbol, text)),
      h("p.hint", term, term && (by || scheduled) && ", ", by || (scheduled && "by schedule")),
    ]);
    resume.hidden = !scheduled;
    resume.ariaPressed = !members.some((member) => member?.by);
  }
  return { element: h(".row.arming-row", about, controls), show };
}

function showArming() {
  const list = h(".arming-list");
  const rows = new Map();
  function rowOf(scope, title, each, members) {
    const key = JSON.stringify(scope);
    if (!rows.has(key)) rows.set(key, armingRow(scope, title(), title));
    rows.get(key).show(each, members);
    return rows.get(key).element;
  }
  function show() {
    const all = [...arming.byId.values()].sort((a, b) => byName(a.id, b.id));
    const within = (group) => all.filter((each) => each.group === group);
    const camerasOf = (group) =>
      within(group).map((each) =>
        set(
          rowOf({ camera: each.id }, () => nameOf(each.id), each),
          { "data-in-group": group !== null },
        ),
      );
    arrange(list, [
      rowOf({}, () => (session.cameras ? "All your cameras" : "All cameras"), arming.site, all),
      ...arming.groups.flatMap((group) => [
        rowOf({ group: group.name }, () => `Group ${group.name}`, group, within(group.name)),
        ...camerasOf(group.name),
      ]),
      ...camerasOf(null),
    ]);
  }
  show();
  arming.addEventListener("change", show);
  dialog("Arming", (close) => [
    // The focus starts here, or Enter would arm everything.
    h("p.hint", { tabindex: -1, autofocus: true }, WHAT),
    list,
    h(".actions", button("Close", close)),
  ]).addEventListener("close", () => arming.removeEventListener("change", show));
}

export function armingButton(signal) {
  const element = h("button.arming", { type: "button", onclick: showArming, hidden: true });
  const refill = refiller(element);
  function show() {
    const known = Boolean(arming.site);
    const words = known ? armingWords(arming.site) : { ...UNKNOWN };
    if (known && arming.site.state === "partly_armed") {
      const armed = [...arming.byId.values()].filter(({ state }) => state !== "disarmed");
      words.text = `${armed.length} of ${arming.byId.size} armed`;
    }
    set(element, { class: `arming ${words.tone}`, hidden: !cameras.byId.size });
    refill(words, () => [
      icon(words.symbol),
      h("span", h("strong", words.text), words.term && [" ", h("small", words.term)]),
    ]);
  }
  arming.addEventListener("change", show, { signal });
  return element;
}

export function entryBanner(signal) {
  const banner = h(".banner.entry", { role: "status" });
  const refill = refiller(banner);
  // A screen reader would read the whole banner out every second.
  const left = h("span", { "aria-live": "off" });
  function show() {
    const entered = [...arming.byId.values()].filter(({ state }) => state === "entry_delay");
    const names = entered.map(({ id }) => nameOf(id)).join(", ");
    fill(left, `${Math.min(...entered.map(secondsLeft))} s`);
    refill(
      names,
      () =>
        names && [
          icon("clock"),
          h(
            "p.grow",
            h("strong", left, " to disarm"),
            " before the alert of ",
            h("bdi", names),
            " is sent.",
          ),
          session.may_review && button("Disarm…", showArming),
        ],
    );
  }
  arming.addEventListener("change", show, { signal });
  return banner;
}
