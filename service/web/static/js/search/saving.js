// Turns a search into a prompt on chosen cameras.

import { ApiError, get, path } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { h } from "../core/dom.js";
import { count } from "../core/words.js";
import { cameraPicker } from "../ui/camera_picker.js";
import { ask } from "../ui/dialog.js";
import { setting } from "../ui/setting.js";
import { toast } from "../ui/toast.js";

/** A camera that has the prompt is left alone, so trying again after a failure is safe. */
async function addPrompt(id, prompt) {
  const tuning = setting(path`cameras/${id}/tuning`);
  const [{ detectors }] = await Promise.all([get(path`cameras/${id}`), tuning.reload()]);
  if (!detectors.includes("prompts"))
    throw new ApiError(409, "it does not run the prompts detector");
  if (!tuning.now.prompts.includes(prompt))
    await tuning.update(({ prompts }) => ({ prompts: [...new Set([...prompts, prompt])] }));
}

export function saveAsPrompt(prompt, camera) {
  const picker = cameraPicker("Cameras", [camera]);
  const about = h("p", "These cameras will raise an alert when they see “", h("bdi", prompt), "”.");
  ask("Save as a prompt", [about, picker.element], "Save prompt", async () => {
    const ids = picker.ids();
    if (!ids.length) throw new ApiError(422, "choose at least one camera");
    const refusals = [];
    for (const id of ids)
      await addPrompt(id, prompt).catch((error) =>
        refusals.push(`${nameOf(id)}: ${error.message}`),
      );
    const saved = `Saved on ${count(ids.length - refusals.length, "camera")}`;
    if (refusals.length) throw new ApiError(409, `${saved}, but not on ${refusals.join("; ")}`);
    toast(saved);
  });
}
