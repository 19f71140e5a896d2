// The alarm that a viewer can turn on. It sounds while an alert waits to be acknowledged.

import { get } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { h, refiller, set } from "../core/dom.js";
import { news } from "../core/news.js";
import { poll } from "../core/poll.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { when } from "../core/time.js";
import { acknowledge } from "../review/acknowledge.js";
import { titleOf } from "../review/labels.js";
import { pressGuard } from "../review/verdict.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { toast } from "../ui/toast.js";
import { siren } from "./siren.js";

const KEY = "oddframe-alarm";
const ASK_EVERY_MS = 3000;
const MOST = 1000;
const HINT = "Sounds in this browser while an alert is not acknowledged";

/** A browser that is set to keep no site data throws. */
function remembered() {
  try {
    return localStorage.getItem(KEY) === "on";
  } catch {
    return false;
  }
}

function remember(on) {
  try {
    if (on) localStorage.setItem(KEY, "on");
    else localStorage.removeItem(KEY);
  } catch {
    toast("This browser will forget that when the page is loaded again", { failed: true });
  }
}

/** Those that wait for somebody, newest first, but for muted cameras. */
async function awaitingNow(signal) {
  const [alerts, mutes] = await Promise.all([
    get("alerts", { awaiting: true, limit: MOST }, { signal }),
    get("mute", {}, { signal }),
  ]);
  const muted = ({ camera }) => mutes.items.some((mute) => [null, camera].includes(mute.camera));
  return alerts.items.filter((alert) => !muted(alert));
}

/** Gives its switch, and its banners. */
export function alarm(signal) {
  const [ringing, blocked] = [".ringing", ".blocked"].map((look) =>
    h(`.banner${look}`, { role: "alert" }),
  );
  const toggle = h("button.plain.slim", { type: "button", onclick, title: HINT });
  const [rering, reblock, retoggle] = [ringing, blocked, toggle].map(refiller);
  const sound = siren(show, signal);
  // The next alert takes the place of one that is acknowledged, under the same finger.
  const pressing = pressGuard();
  let on = remembered();
  let waiting = [];

  const answer = (label, alerts) =>
    button(label, () =>
      pressing.run(async () => {
        for (const { id } of alerts) await acknowledge(id);
      }),
    );

  function callOf([alert, ...others]) {
    const link = { href: href(["alerts", alert.id]) };
    const what = [h("strong", titleOf(alert)), ", ", h("bdi", nameOf(alert.camera))];
    return [
      icon("sound"),
      h("p.grow", h("a", link, what), h("span.detail", `, ${when(alert.start)}`)),
      session.may_review && answer("Acknowledge", [alert]),
      others.length > 0 &&
        (session.may_review ? answer(`All ${waiting.length}`, waiting) : `${others.length} more`),
    ];
  }

  function show() {
    if (!on) waiting = [];
    sound.set(on, waiting.length > 0);
    const state = !on ? "off" : sound.blocked() ? "blocked" : "on";
    set(toggle, { "data-alarm": state, "aria-label": `Alarm ${state}` });
    retoggle(state, () => [icon(state === "on" ? "sound" : "silent"), h("span", `Alarm ${state}`)]);
    reblock(
      state,
      () =>
        state === "blocked" && [
          icon("silent"),
          h(
            "p.grow",
            h("strong", "The browser blocks the alarm's sound. "),
            "Press anywhere to allow it.",
          ),
        ],
    );
    rering(
      waiting.map(({ id, label }) => [id, label]),
      () => waiting.length > 0 && callOf(waiting),
    );
  }

  function turn(wanted) {
    on = wanted;
    show();
    hurry();
  }

  function onclick() {
    // That press has just allowed the sound, and must not also turn it off.
    if (toggle.dataset.alarm === "blocked") return;
    remember(!on);
    turn(!on);
    if (on) sound.sample();
  }

  async function ask() {
    if (!on) return;
    // While the server is lost, the last word stands, under the banner that says so.
    waiting = await awaitingNow(signal).catch(() => waiting);
    show();
  }
  const hurry = poll(ask, ASK_EVERY_MS, signal, { whileHidden: true });
  function hear({ detail: alert }) {
    if (alert.awaiting !== waiting.some(({ id }) => id === alert.id)) hurry();
  }
  for (const type of ["logged", "judged"]) news.addEventListener(type, hear, { signal });
  addEventListener("storage", ({ key }) => key === KEY && turn(remembered()), { signal });
  show();
  return { toggle, banners: [blocked, ringing] };
}
