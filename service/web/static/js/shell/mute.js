// The timed mute, and the banner that shows on every page for as long as one is on.

import { get, put, request } from "../core/api.js";
import { cameraChoices, nameOf } from "../core/cameras.js";
import { fill, h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { session } from "../core/session.js";
import { MINUTE, duration, minute, now, when } from "../core/time.js";
import { ask, dialog } from "../ui/dialog.js";
import { button, field, select } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";

const LENGTHS = [
  ["15", "15 minutes"],
  ["60", "1 hour"],
  ["240", "4 hours"],
  ["480", "8 hours"],
  ["1440", "1 day"],
  ["10080", "1 week"],
];

let askAgain = () => {};
let inForce = [];

const termOf = ({ until, by }) => ["until ", when(until, minute), ", by ", h("bdi", by)];

export function askMute(camera = "") {
  // Somebody who sees only some cameras cannot speak for all.
  const which = select(cameraChoices().slice(session.cameras ? 1 : 0), camera);
  const length = select(LENGTHS, "60");
  const about = h(
    "p.hint",
    "Scoring goes on, and alerts still come to the review queue. Only the receivers hear nothing.",
  );
  const overlap = h("div", { role: "status" });
  let known;
  function sayOverlap() {
    known = inForce.find((mute) => mute.camera === (which.value || null));
    fill(overlap, known && notice("warn", "alert", "This replaces the mute ", termOf(known), "."));
  }
  which.addEventListener("change", sayOverlap);
  sayOverlap();
  async function begin() {
    const body = { minutes: Number(length.value), camera: which.value || null };
    const { replaced } = await put("mute", body);
    askAgain();
    // A colleague may have set one while the dialog was open.
    if (replaced && replaced.until !== known?.until) {
      toast(h("span", "This replaced a mute ", termOf(replaced), "."), { failed: true });
    }
  }
  const choices = h(".pair", field("Camera", which), field("For", length));
  ask("Mute notifications", [about, choices, overlap], "Mute", begin);
}

const minutesLeft = ({ until }) => Math.round((Date.parse(until) - now()) / MINUTE);

function lineOf(mute, onEnded = () => {}) {
  const { camera, until, by } = mute;
  const what = camera ? ["Notifications of ", h("bdi", nameOf(camera))] : "All notifications";
  const left = duration(Date.parse(until) - now());
  const rest = [
    ` until ${when(until, minute)}`,
    h("span.detail", ` (${left} left), by `, h("bdi", by)),
  ];
  const end = () => request("DELETE", "mute", { query: { camera } }).then(askAgain).then(onEnded);
  const mayEnd = session.may_review && (camera || !session.cameras);
  return [h("p.grow", h("strong", what, " are muted"), rest), mayEnd && button("Unmute", end)];
}

function summaryOf(mutes) {
  if (mutes.length === 1) return lineOf(mutes[0]);
  const list = () =>
    dialog("Muted cameras", (close) => [
      mutes.map((mute) => h(".row", lineOf(mute, close))),
      h(".actions", button("Close", close)),
    ]);
  const each = mutes.map(({ camera, until }, place) => [
    place > 0 && "; ",
    camera ? h("bdi", nameOf(camera)) : "all cameras",
    ` until ${when(until, minute)}`,
  ]);
  return [h("p.grow.clip", h("strong", `${mutes.length} mutes: `), each), button("Show", list)];
}

export function muteBanner(signal) {
  const banner = h(".banner.mute", { role: "status" });
  const refill = refiller(banner);
  async function show() {
    // While the server is lost, the last word stands, under the banner that says so.
    const mutes = (await get("mute", {}, { signal }).catch(() => {}))?.items;
    if (!mutes) return;
    inForce = mutes;
    const facts = mutes.map((mute) => [mute, nameOf(mute.camera), minutesLeft(mute)]);
    refill(facts, () => mutes.length > 0 && [icon("muted"), summaryOf(mutes)]);
  }
  askAgain = poll(show, 4000, signal);
  return banner;
}
