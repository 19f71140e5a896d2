// Importing cameras from a file. The file stays in the browser, and is sent again to add them.

import { proposedCameras } from "../camera/proposed.js";
import { post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { latestOnly } from "../core/poll.js";
import { count, sentence } from "../core/words.js";
import { field, form, submit } from "../ui/forms.js";
import { card, loading, notice } from "../ui/states.js";

const MAX_BYTES = 2 ** 20;
const TIMEOUT_MS = 300_000;
const KINDS = [
  "A spreadsheet (.csv or .xlsx) with columns such as name, URL or address, port, path, user, ",
  "password and group. Or Frigate's or go2rtc's config.",
];

const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.replace(/^data:[^,]*,?/, ""));
    reader.onerror = () => reject(new Error("the file cannot be read; choose it again"));
    reader.readAsDataURL(file);
  });

function variablesCard(names, values, use) {
  const inputs = names.map((name) =>
    h("input", { type: "password", autocomplete: "new-password", value: values[name] }),
  );
  const typed = () => Object.fromEntries(names.map((name, n) => [name, inputs[n].value]));
  return card(
    "Values that the file refers to",
    "Type a password as the camera knows it.",
    form(
      () => use(typed()),
      names.map((name, n) => field(name, inputs[n])),
      h(".actions", submit("Use these values")),
    ),
  );
}

export function importPage({ signal }) {
  const result = h(".stack");
  const fresh = latestOnly(signal);

  async function show(file, own) {
    const options = { signal: own, timeoutMs: TIMEOUT_MS };
    const { cameras, notes, variables } = await post("imports/preview", file, options);
    async function add(chosen, settle) {
      const choices = chosen.map((camera) => ({ index: cameras.indexOf(camera), id: camera.id }));
      const reply = await post("imports", { ...file, cameras: choices }, { timeoutMs: TIMEOUT_MS });
      for (const [n, { problem }] of reply.cameras.entries()) settle(chosen[n], problem);
    }
    const use = (values) => show({ ...file, variables: values }, own);
    const left = notes.map((text) => h("p", sentence(text)));
    fill(
      result,
      variables.length > 0 && variablesCard(variables, file.variables, use),
      left.length > 0 && notice("info", "info", left),
      card(count(cameras.length, "camera"), null, proposedCameras(cameras, add, signal)),
    );
  }

  async function onchange({ target }) {
    const [file] = target.files;
    if (!file) return;
    const own = fresh();
    fill(result, loading("Reading the file…"));
    try {
      if (file.size > MAX_BYTES) throw new Error("the file is over 1 MB; keep only the cameras");
      await show({ name: file.name.slice(-200), content: await base64Of(file), variables: {} }, own);
    } catch (error) {
      if (!own.aborted) fill(result, notice("bad", "alert", sentence(error.message)));
    }
  }

  // Without this, choosing the same file after correcting it would be no change.
  const onclick = ({ target }) => (target.value = "");
  const chooser = h("input", { type: "file", onchange, onclick });
  return h(".page.narrow", h("h1", "Import cameras"), h(".card", field("File", chooser, KINDS)), result);
}
