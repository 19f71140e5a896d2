// The queue's filters, which the page's address holds.

import { get } from "../core/api.js";
import { cameras, historyChoices } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { KINDS, OBJECTS } from "../core/kinds.js";
import { rangeFilters } from "../core/range.js";
import { go, href } from "../core/route.js";
import { capital, plural } from "../core/words.js";
import { button } from "../ui/forms.js";
import { rangePicker } from "../ui/range_picker.js";
import { showKeys } from "./keys.js";
import { REVIEWS } from "./labels.js";

const TESTS = {
  review: (alert, review) => alert.review === review,
  camera: (alert, camera) => alert.camera === camera,
  kind: (alert, kind) => alert.kind === kind,
  rule: (alert, name) => alert.kind === "rule" && alert.label === name,
  object: (alert, name) => alert.objects.some((each) => each.class === name),
  protected: (alert, wanted) => `${alert.protected}` === wanted,
  since: (alert, time) => Date.parse(alert.start) >= Date.parse(time),
  until: (alert, time) => Date.parse(alert.start) < Date.parse(time),
};

/** The API's parameters for an address's `query`, without those that are not set. */
export function filtersOf(query, review) {
  const given = { ...query, ...rangeFilters(query), review: review === "all" ? null : review };
  const isSet = ([key, value]) => value && Object.hasOwn(TESTS, key);
  return Object.fromEntries(Object.entries(given).filter(isSet));
}

/** For alerts that arrive as news, which the server has not filtered. */
export const matches = (alert, filters) =>
  Object.entries(filters).every(([key, value]) => TESTS[key](alert, value));

export function filterBar(query, review, signal) {
  const tabs = [...Object.keys(REVIEWS), "all"].map((name) => {
    const link = {
      href: href(["alerts"], { ...query, review: name }),
      "aria-current": name === review && "page",
    };
    return h("a", link, REVIEWS[name]?.title ?? "All");
  });
  const narrow = (keys) => go(["alerts"], { ...query, ...keys });

  function choice(key, label, first) {
    const onchange = ({ target }) => narrow({ [key]: target.value });
    const element = h("select", { "aria-label": label, onchange });
    const refill = refiller(element);
    const option = ([id, name]) => new Option(name, id, false, id === (query[key] ?? ""));
    const offer = (choices) => refill(choices, () => choices.map(option));
    offer(first);
    return { element, offer };
  }

  const camera = choice("camera", "Camera", historyChoices(query.camera));
  cameras.addEventListener("change", () => camera.offer(historyChoices(query.camera)), { signal });

  const ruleChoices = (names) => [
    ["", "All rules"],
    ...[...new Set([...names, query.rule])].filter(Boolean).map((name) => [name, name]),
  ];
  const rule = choice("rule", "Rule", ruleChoices([]));
  const offerRules = () =>
    get("review/rules", {}, { signal }).then(
      ({ items }) => rule.offer(ruleChoices(items)),
      // A server that is lost has its banner.
      () => {},
    );
  offerRules();
  rule.element.onfocus = offerRules;

  const kinds = Object.entries(KINDS).map(([kind, { title }]) => [kind, title]);
  const objects = OBJECTS.map((name) => [name, capital(plural(name))]);
  const controls = [
    rangePicker(query, narrow),
    camera,
    choice("kind", "Kind", [["", "All kinds"], ...kinds]),
    rule,
    choice("object", "Object", [["", "All objects"], ...objects]),
    choice("protected", "Protection", [
      ["", "Protected or not"],
      ["true", "Only protected"],
      ["false", "Not protected"],
    ]),
  ];
  return h(
    ".heading.filters",
    h("h1", "Review"),
    h("nav.tabs", { "aria-label": "Verdict" }, tabs),
    button("Keys", showKeys, { key: "?", look: ".keys" }),
    h(
      ".narrowing",
      controls.map(({ element }) => element),
    ),
  );
}
