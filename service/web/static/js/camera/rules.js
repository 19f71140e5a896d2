// A camera's rules, and the fixed objects that false alarms have taken out of them.

import { path, remove } from "../core/api.js";
import { h, refiller } from "../core/dom.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { capital } from "../core/words.js";
import { whatItSaw } from "../review/labels.js";
import { confirmLoss, dialog } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { card, notice } from "../ui/states.js";
import { askRule, ruleInWords, storeRule } from "./rule_form.js";
import { miniature } from "./shapes.js";

const FIXED =
  "Each was judged a false alarm. Rules and the usual hours leave out a thing that stands just " +
  "there and has not moved. One that moves still counts.";

const boxOf = ({ class: name, box: [left, top, right, bottom] }) => ({
  kind: "ignore_zones",
  name: capital(name),
  corners: [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ],
});

function showFixed(stored, canvas) {
  const { id, fixed_objects: objects } = stored.now;
  const verdicts = { href: href(["alerts"], { review: "false_alarm", camera: id }) };
  dialog("Silenced fixed objects", (close) => {
    const forget = () =>
      remove(path`cameras/${id}/fixed-objects`)
        .then(stored.reload)
        .then(close);
    return [
      miniature(objects.map(boxOf), canvas),
      h("p", FIXED, " To end one's silence, undo ", h("a", verdicts, "its verdict"), "."),
      h(".actions", session.admin && button("Silence none", forget), button("Close", close)),
    ];
  });
}

/** What a camera of the config file has instead of the file's `keys`, and the way back. */
export function overrideNote(stored, keys, what) {
  const { origin, overridden } = stored.now;
  if (!session.admin || origin !== "config" || !keys.some((key) => overridden.includes(key)))
    return null;
  const restore = () =>
    confirmLoss(
      "Go back to the config file?",
      `The ${what} that were set here are lost.`,
      "Go back",
      () => stored.update(() => Object.fromEntries(keys.map((key) => [key, null]))),
    );
  const words = `The ${what} that were set here override the config file's.`;
  return h(".row", h("p.hint.grow", words), button("Use the file's", restore));
}

/** `canvas` has the camera's picture. */
export function rulesCard(stored, canvas) {
  const [list, notes] = [h("ul.rules"), h(".stack")];
  const [relist, renotes] = [list, notes].map(refiller);

  function rowOf([name, rule]) {
    const change = () => askRule(stored, canvas, name, rule);
    const drop = () =>
      confirmLoss("Remove this rule?", [h("bdi", name), ` will not alert again.`], "Remove", () =>
        storeRule(stored, [name, rule]),
      );
    const look = { bare: true, look: ".plain" };
    return h(
      "li",
      h(".grow", h("strong", h("bdi", name)), h("p", ruleInWords(rule))),
      session.admin && [
        button(`Change the rule “${name}”`, change, { symbol: "edit", ...look }),
        button(`Remove the rule “${name}”`, drop, { symbol: "trash", ...look }),
      ],
    );
  }

  stored.follow(({ rules, fixed_objects: objects, overridden }) => {
    const rows = Object.entries(rules);
    relist(rules, () => (rows.length ? rows.map(rowOf) : h("li.hint", "There are none.")));
    const silenced = () => [
      h("span.grow", `Silenced as fixed objects: ${whatItSaw({ objects })}.`),
      button("Show where", () => showFixed(stored, canvas)),
    ];
    renotes([objects, overridden], () => [
      objects.length > 0 && notice("info", "muted", h(".row", silenced())),
      overrideNote(stored, ["zones", "lines", "rules"], "rules, zones and lines"),
    ]);
  });
  const add = button("Add a rule", () => askRule(stored, canvas), { symbol: "add" });
  const hint = "A rule alerts from the first second, and is never learned away.";
  return card("Rules", hint, list, session.admin && h(".row", add), notes);
}
