// The review queue's keyboard.

import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { dialog } from "../ui/dialog.js";
import { button } from "../ui/forms.js";

const MOVING = [
  ["J ↓", "Next alert"],
  ["K ↑", "Previous alert"],
  ["Space", "Play or pause"],
  ["← →", "A second back or on"],
  ["B", "Show or hide the boxes"],
  ["S", "Find similar footage"],
];
const JUDGING = [
  ["A", "Acknowledge"],
  ["R", "Real, and go to the next"],
  ["F", "False alarm, and go to the next"],
  ["U", "Undo your verdict on this alert, or else your last"],
  ["N", "Write a note; Enter saves it"],
  ["P", "Protect from deletion"],
  ["X", "Tick this alert; R and F then judge all that are ticked"],
  ["*", "Tick all, or none"],
];
// Any other key that is held down acts once, or it would judge alerts that nobody has seen.
const REPEATING = ["j", "k", "arrowdown", "arrowup", "arrowleft", "arrowright"];

export function showKeys() {
  const rows = [...(session.may_review ? JUDGING : []), ...MOVING].map(([keys, action]) => [
    h(
      "dt.row",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
    h("dd", action),
  ]);
  dialog("Keyboard", (close) => [h("dl.facts", rows), h(".actions", button("Close", close))]);
}

/** `actions` gives the present map from a key, in lower case, to what it does. */
export function listenToKeys(actions, signal) {
  function onKey(event) {
    const key = event.key.toLowerCase();
    // A clicked button keeps the focus, and Space would press it again. Enter still does.
    const spaced = key === " " ? ", .tick, button:not(.review *)" : "";
    const taken = `input:not(.tick *), select, dialog${spaced}`;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest(taken)) return;
    const action = actions()[key];
    if (!action || (event.target.matches("video") && /^( |arrow(left|right))$/.test(key))) return;
    event.preventDefault();
    if (event.type === "keydown" && (!event.repeat || REPEATING.includes(key))) action();
  }
  // Firefox presses a button when Space is released.
  for (const type of ["keydown", "keyup"]) document.addEventListener(type, onKey, { signal });
}
