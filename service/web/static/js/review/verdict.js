// The controls that acknowledge, judge, annotate and protect an alert.

import { path, post, put, remove } from "../core/api.js";
import { h, refiller, set } from "../core/dom.js";
import { announce } from "../core/news.js";
import { session } from "../core/session.js";
import { attempt, button } from "../ui/forms.js";
import { toast } from "../ui/toast.js";
import { acknowledge, answerInWords, answerOf } from "./acknowledge.js";
import { hasOwnVerdict, historyOf, silencingOf, suppressionOf } from "./history.js";

const MAX_NOTE_CHARS = 1000;
// Longer than a double click, and shorter than it takes to look at an alert.
const DOUBLE_PRESS_MS = 500;

/** Tells the rest of the console, and has it ask which other alerts the change has touched. */
function spread(alert) {
  announce("judged", alert);
  announce("verdict");
  return alert;
}

export const undoVerdict = async (id) => spread(await remove(path`alerts/${id}/verdict`));

/** Ignores presses during the work, and until they have paused after it or after `hold`. */
export function pressGuard(onHeld = () => {}) {
  let timer;
  let working = false;
  function hold() {
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = undefined;
      onHeld(false);
    }, DOUBLE_PRESS_MS);
    onHeld(true);
  }
  async function run(work) {
    if (working || timer) return hold();
    working = true;
    try {
      await work();
    } finally {
      working = false;
      hold();
    }
  }
  return { hold, run };
}

/** `hooks` are onJudged(alert), undo(), canUndo(), and `drafts`, the unsaved notes by alert. */
export function verdictPanel(id, hooks) {
  const [said, history] = [h(".said"), h(".said")];
  const [resay, rehistory] = [said, history].map(refiller);
  const { drafts } = hooks;
  let alert;

  const note = h("input.grow", {
    "aria-label": "Note",
    placeholder: "Add a note",
    maxlength: MAX_NOTE_CHARS,
  });
  function keepDraft(text) {
    if (note.value !== text) note.value = text;
    if (text.trim()) drafts.set(id, text);
    else drafts.delete(id);
    set(saveNote, { hidden: !text.trim() });
  }

  /** The field empties at once, so that the next request does not send the same note. */
  async function withNote(send) {
    const text = note.value.trim();
    keepDraft("");
    try {
      return spread(await send(text));
    } catch (error) {
      keepDraft(`${text} ${note.value}`.trim());
      throw error;
    }
  }

  const saveNote = button("Save note", async () => {
    await withNote((text) => post(path`alerts/${id}/notes`, { note: text }));
    toast("Note saved");
  });
  set(note, {
    oninput: () => keepDraft(note.value),
    onkeydown: ({ key, isComposing }) => {
      if (isComposing || !["Enter", "Escape"].includes(key)) return;
      note.blur();
      if (key === "Enter" && !saveNote.hidden) saveNote.click();
    },
  });
  keepDraft(drafts.get(id) ?? "");

  const judging = pressGuard((held) => (real.ariaDisabled = wrong.ariaDisabled = held || null));
  async function judge(value) {
    const judged = await withNote((text) => put(path`alerts/${id}/verdict`, { value, note: text }));
    toast(value === "real" ? "Marked as real" : "Marked as a false alarm");
    await hooks.onJudged(judged);
  }
  const verdict = (value) => () => judging.run(() => attempt(choices, () => judge(value)));
  const real = button("Real", verdict("real"), { symbol: "alert", key: "R", look: ".bad.toned" });
  const wrong = button("False alarm", verdict("false_alarm"), {
    symbol: "close",
    key: "F",
    look: ".quiet.toned",
  });
  const undo = button("Undo", () => attempt(choices, hooks.undo), { symbol: "undo", key: "U" });
  const choices = h(".row.choices", real, wrong, undo);

  const protecting = pressGuard();
  async function toggleProtection() {
    const changed = spread(await (alert.protected ? remove : put)(path`alerts/${id}/protected`));
    toast(changed.protected ? "Protected from deletion" : "Protection removed");
  }
  const protect = button("Protect", () => protecting.run(toggleProtection), {
    symbol: "lock",
    key: "P",
    title: "A protected alert is never deleted for its age",
  });

  const answer = button("Acknowledge", () => acknowledge(id), {
    symbol: "check",
    key: "A",
    look: ".primary.answer",
    title: "Stops the alarm and the repeated messages, and is no verdict",
  });
  const silencing = h("p.hint");
  const resilencing = refiller(silencing);

  const controls = h(".verdict", choices, h(".row.grow.note", note, saveNote), answer);
  const press = (control) => () => control.click();
  const keys = {
    a: () => answer.hidden || answer.click(),
    r: press(real),
    f: press(wrong),
    u: press(undo),
    p: press(protect),
    n: () => note.focus(),
  };

  return {
    element: h(".stack", said, session.may_review && [controls, silencing], history),
    protect: session.may_review && protect,
    keys: session.may_review ? keys : {},
    hold: judging.hold,
    isWriting: () => document.activeElement === note,
    show(next) {
      alert = next;
      resay([alert.review, alert.suppressing_verdict, answerOf(alert)], () => [
        suppressionOf(alert),
        answerInWords(alert),
      ]);
      resilencing(silencingOf(alert), () => silencingOf(alert));
      answer.hidden = !alert.awaiting;
      rehistory(alert.history, () => historyOf(alert));
      real.ariaPressed = alert.review === "real";
      wrong.ariaPressed = alert.review === "false_alarm";
      protect.ariaPressed = alert.protected;
      protect.querySelector("span").textContent = alert.protected ? "Protected" : "Protect";
      undo.disabled = !hasOwnVerdict(alert) && !hooks.canUndo();
    },
  };
}
