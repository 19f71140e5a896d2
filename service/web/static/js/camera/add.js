// Adding a camera.

import { post } from "../core/api.js";
import { cameras, refreshCameras } from "../core/cameras.js";
import { h, set } from "../core/dom.js";
import { go } from "../core/route.js";
import { VERBATIM, field, form, submit } from "../ui/forms.js";
import { toast } from "../ui/toast.js";
import { findButton } from "./find.js";
import { sourceFields } from "./source.js";

/** An id that resembles the name, and that no camera has had. Not every name suggests one. */
function idFor(name) {
  const plain = name.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  if (!/[a-z]/.test(plain)) return "";
  const stem = plain
    .match(/[a-z0-9]+/g)
    .join("-")
    .slice(0, 56);
  const used = [...cameras.byId.keys(), ...cameras.removed.keys()];
  const taken = new Set(used.map((id) => id.toLowerCase()));
  let id = stem;
  for (let n = 2; taken.has(id); n += 1) id = `${stem}-${n}`;
  return id;
}

export function addCameraPage({ signal }) {
  const name = h("input", { maxlength: 200, placeholder: "Loading dock", autofocus: true });
  const id = h("input", {
    required: true,
    maxlength: 64,
    placeholder: "loading-dock",
    ...VERBATIM,
  });
  const source = sourceFields(signal);
  let suggested = "";
  const oninput = () => {
    if (id.value === suggested) id.value = suggested = idFor(name.value);
  };
  set(name, { oninput });

  async function add() {
    const camera = await post("cameras", {
      id: id.value.trim(),
      name: name.value.trim() || null,
      ...source.values(),
    });
    await refreshCameras(signal);
    toast("Camera added");
    if (!signal.aborted) go(["cameras", camera.id]);
  }

  const naming = h(
    ".pair",
    field("Name", name),
    field("Id", id, "Used in addresses. It cannot be changed."),
  );
  const actions = h(
    ".row",
    source.test,
    h(".actions.grow", h("a.button", { href: "#/" }, "Cancel"), submit("Add the camera")),
  );
  return h(
    ".page.narrow",
    h(
      ".heading",
      h("h1.grow", "Add a camera"),
      findButton(),
      h("a.button", { href: "#/import" }, "Import"),
    ),
    h(".card", form(add, naming, source.fields, actions)),
  );
}
