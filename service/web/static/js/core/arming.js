// How the site, each group and each camera is armed.

import { post } from "./api.js";
import { cameras, refreshCameras } from "./cameras.js";
import { poll } from "./poll.js";
import { SECOND, minute, now, when } from "./time.js";

const STATES = {
  armed: ["good", "armed", "Armed"],
  partly_armed: ["info", "armed", "Partly armed"],
  disarmed: ["quiet", "disarmed", "Disarmed"],
  exit_delay: ["info", "clock", "Arming"],
  entry_delay: ["warn", "clock", "Entry delay"],
  triggered: ["bad", "alert", "Triggered"],
};

const UNKNOWN = { site: null, groups: [], cameras: [] };

/** Fires `change`, also each second of a countdown. `site` is null while it is not known. */
export const arming = Object.assign(new EventTarget(), { site: null, groups: [], byId: new Map() });

const tell = () => arming.dispatchEvent(new Event("change"));

export const isCounting = ({ state }) => state.endsWith("_delay");

/** By the reply's own time, as `now` can be seconds off. */
export function secondsLeft({ until }) {
  const leftMs =
    Date.parse(until) - Date.parse(cameras.arming.now) - (Date.now() - cameras.heardHereAt);
  return Math.max(0, Math.ceil(leftMs / SECOND));
}

/** Of the site, a group or a camera. `term` says for how long. */
export function armingWords(each) {
  const [tone, symbol, text] = STATES[each.state];
  const until = each.until && Date.parse(each.until) > now() && `until ${when(each.until, minute)}`;
  const term = isCounting(each)
    ? `${secondsLeft(each)} s left`
    : each.state !== "triggered" && until;
  return { tone, symbol, text, term };
}

/** `action` is arm, disarm or schedule. `scope` is {camera}, {group}, or {} for all. */
export async function setArming(action, scope) {
  await post("arming", { action, ...scope });
  await refreshCameras();
}

/** Call it before anything else listens to the cameras, as it comes with them. */
export function followArming(signal) {
  function hear() {
    const { site, groups, cameras: each } = cameras.lost ? UNKNOWN : cameras.arming;
    Object.assign(arming, { site, groups, byId: new Map(each.map((one) => [one.id, one])) });
    tell();
  }
  cameras.addEventListener("change", hear, { signal });
  poll(() => [...arming.byId.values()].some(isCounting) && tell(), SECOND, signal);
}
