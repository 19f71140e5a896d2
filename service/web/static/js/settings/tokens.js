// Named tokens: making one, seeing its secret once, and revoking it.

import { ApiError, getAll, path, post, remove } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { h, set } from "../core/dom.js";
import { session } from "../core/session.js";
import { minute, when } from "../core/time.js";
import { count } from "../core/words.js";
import { cameraPicker } from "../ui/camera_picker.js";
import { ask, confirmLoss, dialog } from "../ui/dialog.js";
import { VERBATIM, button, field, select } from "../ui/forms.js";
import { empty, load } from "../ui/states.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const RIGHTS = [
  ["viewer", "Viewer: only looks"],
  ["reviewer", "Reviewer: also answers alerts, arms, disarms and mutes"],
  ["admin", "Admin: changes everything"],
];
const MOST_NAMED = 4;

function showSecret({ name, token }) {
  const secret = h("input.grow", {
    readonly: true,
    value: token,
    "aria-label": "The new token",
    onfocus: () => secret.select(),
  });
  // Browsers offer the clipboard only over HTTPS and on localhost.
  const copy =
    navigator.clipboard &&
    button("Copy", () => navigator.clipboard.writeText(token).then(() => toast("Copied")), {
      symbol: "copy",
    });
  dialog(`The token of ${name}`, (close) => [
    h("p", "Copy it now. It is not shown again."),
    h(".row", secret, copy),
    h(".actions", button("Done", close, { look: ".primary" })),
  ]);
}

function askToken(onMade) {
  const name = h("input", {
    required: true,
    maxlength: 64,
    placeholder: "night shift",
    ...VERBATIM,
  });
  const rights = select(RIGHTS, "viewer");
  const reach = select(
    [
      ["all", "All cameras, also later ones"],
      ["some", "Only chosen cameras"],
    ],
    "all",
  );
  const [reachField, picker] = [field("Sees", reach), cameraPicker("Cameras")];
  const limited = () => rights.value !== "admin" && reach.value === "some";
  function onchange() {
    reachField.hidden = rights.value === "admin";
    picker.element.hidden = !limited();
  }
  for (const each of [rights, reach]) set(each, { onchange });
  onchange();
  const fields = [
    field("Name", name, "It is shown beside this token's verdicts and changes."),
    field("Rights", rights),
    reachField,
    picker.element,
  ];
  ask("New token", fields, "Create", async () => {
    if (limited() && !picker.ids().length) throw new ApiError(422, "choose at least one camera");
    const made = await post("tokens", {
      name: name.value,
      role: rights.value === "admin" ? "admin" : "viewer",
      may_review: rights.value !== "viewer",
      cameras: limited() ? picker.ids() : null,
    });
    onMade();
    // After this dialog has closed, which would take the focus back from the next.
    setTimeout(() => showSecret(made));
  });
}

function reachOf({ cameras: ids }) {
  if (!ids) return "All";
  const names = ids.map(nameOf).join(", ");
  return ids.length > MOST_NAMED
    ? h("details", h("summary", count(ids.length, "camera")), names)
    : names;
}

export function tokensSection(signal) {
  const list = h("div");
  const show = () => load(list, content, signal);

  function revoke({ name }) {
    const own = name === session.name ? " That includes you." : "";
    confirmLoss(
      "Revoke this token?",
      ["Whoever uses ", h("bdi", name), ` is signed out at once.${own}`],
      "Revoke",
      () => remove(path`tokens/${name}`).then(show),
    );
  }

  async function content() {
    const tokens = await getAll("tokens", {}, { signal });
    if (!tokens.length)
      return empty(
        "lock",
        "No named tokens",
        "Give each person their own, so that the log says who did what.",
      );
    const rows = tokens.map((token) => [
      h("strong", h("bdi", token.name)),
      token.admin ? "Admin" : token.may_review ? "Reviewer" : "Viewer",
      reachOf(token),
      [`${when(token.created_at, minute)} by `, h("bdi", token.created_by)],
      button("Revoke", () => revoke(token), { "aria-label": `Revoke ${token.name}` }),
    ]);
    return table(["Name", "Rights", "Cameras", "Made", ""], rows).element;
  }

  show();
  const hint = h("p.hint.grow", "A token signs in to the console, or opens the API.");
  return h(
    "section.card",
    h(
      ".row",
      hint,
      button("New token", () => askToken(show), { symbol: "add", look: ".primary" }),
    ),
    list,
  );
}
