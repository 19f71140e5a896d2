// Whether anybody has answered an alert, or need not.

import { path, put } from "../core/api.js";
import { h } from "../core/dom.js";
import { announce } from "../core/news.js";
import { moment, when } from "../core/time.js";
import { badge, notice } from "../ui/states.js";

export const acknowledge = async (id) =>
  announce("judged", await put(path`alerts/${id}/acknowledged`));

export const answerOf = ({ acknowledged, awaiting, held, called_off: calledOff }) => [
  acknowledged,
  awaiting,
  held,
  calledOff,
];

/** A verdict acknowledges too, and has its own badge. */
export function answerBadge({ acknowledged, held, called_off: calledOff, review }) {
  if (review !== "pending") return null;
  if (calledOff) return badge("quiet", "disarmed", "Called off");
  if (acknowledged) return badge("good", "check", "Acknowledged");
  return held && badge("info", "clock", "Entry delay");
}

export function answerInWords({ acknowledged, held, called_off: calledOff, entry_until: until }) {
  const disarmed = () => `The camera was disarmed at ${when(calledOff)}, within the entry delay.`;
  const waits = () => `Disarming the camera before ${when(until)} calls this alert off.`;
  return [
    calledOff && notice("info", "disarmed", h("strong", "Nobody was notified. "), disarmed()),
    held && notice("info", "clock", h("strong", "Nobody is notified yet. "), waits()),
    acknowledged &&
      h("p.hint", "Acknowledged by ", h("bdi", acknowledged.by), `, ${moment(acknowledged.at)}.`),
  ];
}
