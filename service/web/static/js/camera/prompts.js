// The sentences that a camera alerts on.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { session } from "../core/session.js";
import { button, form } from "../ui/forms.js";
import { card, notice } from "../ui/states.js";

const LAST = "a camera needs at least one prompt; add another before you remove this one";

export function promptsCard(camera, tuner) {
  const list = h("ul.prompts");
  const undoing = h(".problem", { role: "status" });
  const words = h("input.grow", {
    "aria-label": "New prompt",
    placeholder: "a person climbing a fence",
    maxlength: 200,
    required: true,
  });

  /** `edit` is given the newest list, so what others have added or removed stays so. */
  const change = (edit) => tuner.update((now) => ({ prompts: edit(now.prompts) })).finally(show);

  function rowOf(prompt) {
    function without(prompts) {
      const others = prompts.filter((each) => each !== prompt);
      if (!others.length) throw new ApiError(422, LAST);
      return others;
    }
    const drop = () => change(without).then(() => words.focus());
    return h(
      "li",
      h("bdi.grow", prompt),
      session.admin &&
        button(`Remove “${prompt}”`, drop, { symbol: "close", bare: true, look: ".plain" }),
    );
  }

  async function restoreConfigured() {
    let before;
    await change((prompts) => {
      before = prompts;
      return null;
    });
    const restored = tuner.now.prompts;
    async function undo() {
      const addedSince = (prompts) => prompts.filter((each) => !restored.includes(each));
      await change((prompts) => [...new Set([...before, ...addedSince(prompts)])]);
      fill(undoing);
    }
    const said = h("span.grow", "The configured prompts are back.");
    fill(undoing, notice("info", "info", h(".row", said, button("Undo", undo))));
  }

  const restore = button("Restore the configured prompts", restoreConfigured, { look: ".plain" });
  function show() {
    const { prompts, overridden } = tuner.now;
    fill(list, prompts.length ? prompts.map(rowOf) : h("li.hint", "There are none."));
    restore.hidden = !overridden.includes("prompts");
  }

  async function add() {
    const typed = words.value;
    await change((prompts) => [...new Set([...prompts, typed.trim()])]);
    if (words.value === typed) words.value = "";
  }

  show();
  return card(
    "Prompts",
    "An alert opens when the picture looks like one of these.",
    !camera.detectors.includes("prompts") &&
      notice("warn", "info", "This camera does not run the prompts detector."),
    list,
    session.admin && [
      form(add, h(".row", words, h("button", { type: "submit" }, "Add"))),
      restore,
      undoing,
    ],
  );
}
