// One camera: its picture, history and settings.

import { path, remove } from "../core/api.js";
import { cameras, nameOf, refreshCameras } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { poll } from "../core/poll.js";
import { rangeOf } from "../core/range.js";
import { currentRoute, go, href } from "../core/route.js";
import { session } from "../core/session.js";
import { parseTime } from "../core/time.js";
import { sentence } from "../core/words.js";
import { titleOf } from "../review/labels.js";
import { askMute } from "../shell/mute.js";
import { ask, confirmLoss } from "../ui/dialog.js";
import { button, field } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { same, setting } from "../ui/setting.js";
import { badge, empty, load, notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { isDismissed } from "../wall/standing.js";
import { presentStanding } from "../wall/veil.js";
import { armingCard } from "./arming.js";
import { certificateNotice } from "./certificate.js";
import { askCopy } from "./copy.js";
import { healthCard } from "./health.js";
import { promptsCard } from "./prompts.js";
import { rulesCard } from "./rules.js";
import { sensitivityCard } from "./sensitivity.js";
import { sourceFields } from "./source.js";
import { timeline } from "./timeline.js";
import { weekCard } from "./week.js";
import { zonesPanel } from "./zones.js";

const REFRESH_MS = 2000;

const absent = () =>
  empty(
    "offline",
    "There is no such camera",
    "It may have been removed.",
    h("a.button", { href: "#/" }, "Go to the cameras"),
  );

async function tunerOf(id) {
  const tuner = setting(path`cameras/${id}/tuning`);
  await tuner.reload();
  return tuner;
}

const describeCamera = ({ name, url }) =>
  h("dl.facts", h("dt", "Name"), h("dd", h("bdi", name)), h("dt", "Address"), h("dd", url));

async function editCamera(id, signal) {
  const stored = setting(path`cameras/${id}`);
  const seen = await stored.reload();
  const name = h("input", { maxlength: 200, value: seen.name });
  const source = sourceFields(signal, seen);
  const kept = [
    seen.has_login && "The stored login stays if these are empty.",
    seen.url?.includes("***") && "The stars keep the secret that they stand for.",
  ].filter(Boolean);
  const hint =
    kept.length > 0 && h("p.hint", kept.join(" "), " Another host needs it typed again.");
  async function save() {
    const { url, ...login } = source.values();
    const typed = { name: name.value.trim() || null, url };
    const changed = Object.entries(typed).filter(([key, value]) => !same(value, seen[key]));
    // A login is meant for the address beside it, whatever has been saved meanwhile.
    const fields = {
      ...Object.fromEntries(changed),
      ...(Object.keys(login).length && { url, ...login }),
    };
    if (Object.keys(fields).length)
      await stored.replace(fields, { seen, describe: describeCamera });
    await refreshCameras(signal);
  }
  ask("Edit the camera", [field("Name", name), source.fields, hint, source.test], "Save", save);
}

function removeCamera(id) {
  const text = [h("bdi", nameOf(id)), " will no longer be watched. Its alerts are kept."];
  confirmLoss("Remove this camera?", text, "Remove", async () => {
    await remove(path`cameras/${id}`);
    await refreshCameras();
    toast("Camera removed");
    go([]);
  });
}

function headingOf({ id, origin }, signal) {
  const [title, warning] = [h(".heading.grow"), h("div")];
  const [retitle, rewarning] = [title, warning].map(refiller);
  function show() {
    const tile = cameras.byId.get(id);
    const { tone, symbol, text } = tile
      ? presentStanding(tile)
      : { tone: "bad", symbol: "offline", text: "Removed" };
    retitle([nameOf(id), tone, text], () => [
      h("h1", h("bdi", nameOf(id))),
      badge(tone, symbol, text),
    ]);
    const seen = Boolean(tile?.alert) && !KINDS[tile.alert.kind].fault;
    const alert = seen && !isDismissed(tile.alert) && tile.alert;
    const fault = (tile?.tamper || ["online", "degraded"].includes(tile?.status)) && tile.detail;
    rewarning([alert.id, alert.label, tile?.tamper, fault], () => {
      if (alert)
        return notice(
          "warn",
          "alert",
          h("strong", titleOf(alert), ". "),
          h("a", { href: href(["alerts", alert.id]) }, "Review this alert"),
        );
      return fault && notice("bad", tile.tamper ? "tamper" : "alert", sentence(fault));
    });
  }
  cameras.addEventListener("change", show, { signal });
  show();
  const actions = h(
    ".row",
    h(
      "a.button",
      { href: href(["alerts"], { review: "all", camera: id }) },
      icon("review"),
      "Alerts",
    ),
    session.may_review &&
      button("Mute this camera", () => askMute(id), { symbol: "muted", bare: true }),
    session.admin &&
      button("Copy settings to a group", () => askCopy(id), { symbol: "copy", bare: true }),
    session.admin &&
      origin === "api" &&
      button("Edit the camera", () => editCamera(id, signal), { symbol: "edit", bare: true }),
    session.admin &&
      origin !== "config" &&
      button("Remove the camera", () => removeCamera(id), { symbol: "trash", bare: true }),
  );
  return { heading: h(".heading.camera-heading", title, actions), warning };
}

async function content(id, at, signal) {
  const stored = setting(path`cameras/${id}`);
  const [found, tuned] = await Promise.allSettled([stored.reload(), tunerOf(id)]);
  if (found.reason?.status === 404) return absent();
  if (found.reason) throw found.reason;
  if (tuned.reason?.passing) throw tuned.reason;
  const [camera, tuner] = [found.value, tuned.value];
  // The heading and the banner say when the camera or the server is gone.
  poll(() => stored.reload().catch(() => {}), REFRESH_MS, signal);
  const { heading, warning } = headingOf(camera, signal);
  const picture = zonesPanel(id, stored, tuner, signal);
  const settings = tuner
    ? h(".camera-settings", promptsCard(camera, tuner), sensitivityCard(id, tuner, signal))
    : notice("warn", "info", sentence(tuned.reason.message));
  if (!cameras.byId.has(id)) await refreshCameras(signal).catch(() => {});
  const recorded = cameras.byId.get(id)?.recorded?.map(Date.parse);
  const onlyRecorded = camera.status === "recorded";
  const history = timeline(id, at, signal, recorded, onlyRecorded);
  // The warning comes and goes, so it lies beside the picture, which may be being drawn on.
  const present = h(
    ".camera-top",
    picture.element,
    h(".stack", warning, certificateNotice(camera, signal), healthCard(id, stored)),
  );
  const ranged = Object.values(rangeOf(currentRoute().query)).some(Boolean);
  const ofThePast = at || ranged || onlyRecorded;
  const rules =
    tuner &&
    h(".camera-settings", rulesCard(stored, picture.canvas), armingCard(id, stored, signal));
  return [
    heading,
    ofThePast ? [history, present, rules] : [present, history, rules],
    tuner && weekCard(id, stored, signal),
    settings,
  ];
}

export function cameraPage({ id, query, signal }) {
  const page = h(".page");
  const at = parseTime(query.at);
  if (query.at && !at)
    toast("The time in this link cannot be read, so the present is shown", { failed: true });
  load(page, () => content(id, at, signal), signal);
  return page;
}
