// Copying a camera's settings to a group.

import { ApiError, get, path, post } from "../core/api.js";
import { arming } from "../core/arming.js";
import { nameOf } from "../core/cameras.js";
import { h } from "../core/dom.js";
import { count, sentence } from "../core/words.js";
import { ask, dialog } from "../ui/dialog.js";
import { button, field, select, ticks } from "../ui/forms.js";
import { toast } from "../ui/toast.js";

const TIMEOUT_MS = 300_000;
const TITLE = "Copy settings to a group";
const PARTS = [
  ["prompts", "Sentences to look for"],
  ["sensitivity", "Sensitivity"],
  ["arming", "Schedule, delays and usual hours"],
  ["rules", "Rules"],
  ["learning", "Learning on or frozen"],
];
const HINT = [
  "These replace the group's own, also those from the config file. Rules are added, and one on a ",
  "zone or line needs one of that name there. Addresses, zones, lines and masks are never copied.",
];

const tell = (title, content) =>
  dialog(title, (close) => [content, h(".actions", button("Close", close))]);

function report(outcomes) {
  const done = `Copied to ${count(outcomes.filter(({ problem }) => !problem).length, "camera")}`;
  const lacking = outcomes.filter(({ problem, notes }) => problem || notes.length);
  if (!lacking.length) return toast(done);
  const rows = lacking.map(({ id, problem, notes }) =>
    h(
      "li",
      h("label", h("bdi", nameOf(id))),
      problem && h("p.fault", sentence(problem)),
      notes.map((text) => h("p.hint", sentence(text))),
    ),
  );
  return tell(`${done}, with exceptions`, h("ul.proposed", rows));
}

export async function askCopy(id) {
  const { group: own } = await get(path`cameras/${id}`);
  const names = arming.groups.map(({ name }) => [name, name]);
  if (!names.length)
    return tell(TITLE, h("p", "No camera has a group yet. Give some one, under Arming."));
  const group = select(names, own, { name: "group" });
  const parts = ticks("What to copy", PARTS, ["prompts", "sensitivity", "arming", "rules"]);
  async function copy() {
    const body = { group: group.value, settings: parts.chosen() };
    if (!body.settings.length) throw new ApiError(422, "tick what to copy");
    report((await post(path`cameras/${id}/copy`, body, { timeoutMs: TIMEOUT_MS })).cameras);
  }
  return ask(TITLE, [field("Group", group), parts.element, h("p.hint", HINT)], "Copy", copy);
}
