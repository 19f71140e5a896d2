// Cameras that were found or read from a file, to tick and add with one press.

import { ApiError } from "../core/api.js";
import { nameOf, refreshCameras } from "../core/cameras.js";
import { fill, h, set } from "../core/dom.js";
import { go } from "../core/route.js";
import { count, sentence } from "../core/words.js";
import { form, submit } from "../ui/forms.js";
import { badge } from "../ui/states.js";
import { toast } from "../ui/toast.js";

function rowOf(camera) {
  const { id, name, url, place, settings = [], notes = [], problem, present } = camera;
  const box = h("input", { type: "checkbox", checked: !problem && !present, disabled: !!problem });
  const fault = (text) => h("p.fault", sentence(text));
  const outcome = h("div", problem && fault(problem));
  const brings = settings.length > 0 && `with ${settings.join(", ").replaceAll("_", " ")}`;
  const element = h(
    "li",
    h("label.check", box, h("bdi", name || id)),
    h("p.hint", [place, url, brings].filter(Boolean).join(" · ")),
    present && h("p.hint", "Already here as ", h("bdi", nameOf(present)), "."),
    notes.map((text) => h("p.hint", sentence(text))),
    outcome,
  );
  function settle(refusal) {
    fill(outcome, refusal ? fault(refusal) : badge("good", "check", "Added"));
    if (!refusal) Object.assign(box, { checked: false, disabled: true });
  }
  return { camera, box, element, settle };
}

/**
 * `proposed` are the API's `ProposedCamera`s. `add(chosen, settle)` adds the ticked ones, and calls
 * `settle(camera, refusal)` for each, with "" for success. The wall is shown once all are added.
 */
export function proposedCameras(proposed, add, signal) {
  const rows = new Map(proposed.map((camera) => [camera, rowOf(camera)]));
  const open = () => [...rows.values()].filter(({ box }) => !box.disabled);
  const ticked = () => open().filter(({ box }) => box.checked);
  const all = h("input", { type: "checkbox", onchange: tickAll });
  const press = submit("");

  function tickAll() {
    for (const { box } of open()) box.checked = all.checked;
  }

  function recount() {
    const number = ticked().length;
    all.checked = number > 0 && number === open().length;
    all.indeterminate = number > 0 && !all.checked;
    fill(press, `Add ${count(number, "camera")}`);
  }

  async function addTicked() {
    const chosen = ticked().map(({ camera }) => camera);
    if (!chosen.length) throw new ApiError(422, "tick the cameras to add");
    const failed = [];
    await add(chosen, (camera, refusal) => {
      rows.get(camera).settle(refusal);
      if (refusal) failed.push(rows.get(camera));
      recount();
    });
    await refreshCameras(signal);
    if (failed.length < chosen.length)
      toast(`${count(chosen.length - failed.length, "camera")} added`);
    if (failed.length) {
      failed[0].element.scrollIntoView({ block: "center" });
      throw new ApiError(422, `${count(failed.length, "camera")} could not be added; each row says why`);
    }
    if (!signal.aborted) go([]);
  }

  recount();
  const list = h(
    "ul.proposed",
    [...rows.values()].map(({ element }) => element),
  );
  const element = form(
    addTicked,
    h("label.check", all, "All"),
    list,
    h(".actions", h("a.button", { href: "#/" }, "Cancel"), press),
  );
  return set(element, { onchange: recount });
}
