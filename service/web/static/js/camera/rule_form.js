// A rule in words, and the form that reads as those words.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { OBJECTS } from "../core/kinds.js";
import { capital, count, one, plural } from "../core/words.js";
import { ask } from "../ui/dialog.js";
import { VERBATIM, field, select, ticks, timeSpan } from "../ui/forms.js";
import { chooseVersion, same } from "../ui/setting.js";
import { toast } from "../ui/toast.js";
import { WAYS } from "./marks.js";
import { miniature, placesOf } from "./shapes.js";

const NEW_RULE = { object: ["person"], for_s: 0, at_least: 1, when: "always" };

function exactly(seconds) {
  if (seconds % 3600 === 0) return count(seconds / 3600, "hour");
  return seconds % 60 === 0 ? count(seconds / 60, "minute") : count(seconds, "second");
}

export function ruleInWords({ object, zone, line, toward, for_s: forS, at_least: least, when }) {
  const many = least > 1;
  const kinds = object.map(many ? plural : one).join(" or ") || "…";
  const place = zone ? `in “${zone}”` : "in view";
  const words = [
    many ? `at least ${least} ${kinds}` : kinds,
    line ? `crosses “${line}”` : `${many ? "are" : "is"} ${place}`,
    line && (toward ? `going ${toward}` : "either way"),
    forS > 0 && `for ${exactly(forS)}`,
  ];
  const hours = when === "armed" ? "while armed" : "armed or not";
  return `${capital(words.filter(Boolean).join(" "))}, ${hours}.`;
}

/** `seen` is undefined for a new rule, and `rule` for one to remove. Other rules stay. */
export const storeRule = (stored, [oldName, seen], [name, rule] = []) =>
  stored.update(async ({ rules }) => {
    const entries = Object.entries(rules);
    if (name !== oldName && entries.some(([each]) => each === name))
      throw new ApiError(409, "rules: this camera has a rule of that name; choose another");
    const at = entries.findIndex(([each]) => each === oldName);
    const theirs = entries[at]?.[1];
    if (!same(theirs, seen) && (theirs || rule)) {
      const say = (each) => h("p", each ? ruleInWords(each) : "Removed.");
      if ((await chooseVersion({ theirs: say(theirs), mine: say(rule) })) !== "mine") return null;
    }
    entries.splice(at < 0 ? entries.length : at, 1, ...(rule ? [[name, rule]] : []));
    return { rules: Object.fromEntries(entries) };
  });

/** `canvas` has the camera's picture. */
export function askRule(stored, canvas, oldName, seen) {
  const given = seen ?? NEW_RULE;
  const places = placesOf(stored.now);
  const objects = ticks(
    "Alert when",
    OBJECTS.map((each) => [each, one(each)]),
    given.object,
    { name: "object" },
  );
  const where = select(
    [
      ["-1", "anywhere in the watched view"],
      ...places.map(({ kind, name }, n) => [
        `${n}`,
        `${kind === "line" ? "crossing the line" : "in the zone"} “${name}”`,
      ]),
    ],
    `${places.findIndex(({ kind, name }) => given[kind] === name)}`,
  );
  const ways = [
    ["", "either way"],
    ...Object.keys(WAYS).map((way) => [way, `${way} in the picture`]),
  ];
  const toward = select(ways, given.toward, { name: "toward" });
  const stay = timeSpan("for at least", given.for_s, { name: "for_s" });
  const least = h("input", { type: "number", min: 1, value: given.at_least, name: "at_least" });
  const hours = [
    ["always", "at any time, armed or not"],
    ["armed", "only while the camera is armed"],
  ];
  const when = select(hours, given.when);
  const name = h("input", { maxlength: 64, value: oldName, name: "rules", ...VERBATIM });
  const [going, number] = [field("going", toward), field("numbering at least", least)];
  const [view, said] = [h("div"), h("p.preview", { role: "status" })];

  function rule() {
    const place = places[where.value];
    const always = { object: objects.chosen(), when: when.value };
    if (place?.kind === "line")
      return { ...always, line: place.name, toward: toward.value || null };
    const amounts = { for_s: stay.seconds() ?? 0, at_least: Number(least.value || 1) };
    return { ...always, zone: place?.name, ...amounts };
  }

  function show() {
    const now = rule();
    const place = places[where.value];
    where.name = place?.kind ?? "zone";
    going.hidden = !now.line;
    stay.element.hidden = number.hidden = Boolean(now.line);
    const shapes = place ? [{ ...place, ways: now.toward && [now.toward] }] : [];
    fill(view, miniature(shapes, canvas));
    fill(said, ruleInWords(now));
    const at = place ? ` at ${place.name}` : "";
    name.placeholder = `${now.object[0] ?? "something"}${at}`.slice(0, 64).trim();
  }

  async function save() {
    const named = [name.value.trim() || name.placeholder, rule()];
    if (await storeRule(stored, [oldName, seen], named)) toast("Rule saved");
  }

  const clauses = [objects.element, field("is", where), going, stay.element, number];
  const words = h(".stack.clauses", { oninput: show }, clauses, field("counting", when));
  const lack = !places.length && "For a zone or a line, first press “Draw for rules”.";
  const fields = [
    h(".rule-form", words, h(".stack", view, said, lack && h("p.hint", lack))),
    field("Name of the rule", name, "Its alerts have this title."),
  ];
  show();
  ask(seen ? "Change the rule" : "New rule", fields, "Save the rule", save);
}
