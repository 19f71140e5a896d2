// Who changed what, newest first.

import { get } from "../core/api.js";
import { historyChoices, nameOf } from "../core/cameras.js";
import { h } from "../core/dom.js";
import { go, href } from "../core/route.js";
import { moment } from "../core/time.js";
import { button, select } from "../ui/forms.js";
import { empty, load } from "../ui/states.js";
import { table } from "../ui/table.js";

const ACTIONS = new Map([
  ["alert.acknowledge", "Acknowledged an alert"],
  ["alert.handover", "Downloaded a hand-over"],
  ["alert.note", "Wrote a note"],
  ["alert.protect", "Protected an alert"],
  ["alert.unprotect", "Took protection off an alert"],
  ["arming.arm", "Armed a camera"],
  ["arming.disarm", "Disarmed a camera"],
  ["arming.schedule", "Returned a camera to its schedule"],
  ["camera.add", "Added a camera"],
  ["camera.ask", "Asked devices for their cameras"],
  ["camera.change", "Changed a camera"],
  ["camera.discover", "Searched the network for cameras"],
  ["camera.copy", "Copied settings to a camera"],
  ["camera.import", "Imported a camera"],
  ["camera.probe", "Tested a connection"],
  ["camera.remove", "Removed a camera"],
  ["camera.reset", "Reset what a camera had learned"],
  ["camera.rollback", "Went back to the earlier model"],
  ["camera.trust", "Accepted a camera's new certificate"],
  ["camera.tune", "Tuned a camera"],
  ["camera.unsilence", "Ended the silence of fixed objects"],
  ["camera.untune", "Restored a camera's configured tuning"],
  ["camera.withdraw", "Took a model off a camera"],
  ["checkpoint.delete", "Deleted a model"],
  ["checkpoint.deploy", "Put a model on a camera"],
  ["checkpoint.upload", "Uploaded a model"],
  ["mute.begin", "Muted notifications"],
  ["mute.end", "Ended a mute"],
  ["receiver.add", "Added a receiver"],
  ["receiver.change", "Changed a receiver"],
  ["receiver.remove", "Removed a receiver"],
  ["receiver.test", "Sent a test notification"],
  ["token.create", "Made a token"],
  ["token.revoke", "Revoked a token"],
  ["verdict.false_alarm", "Judged an alert a false alarm"],
  ["verdict.real", "Judged an alert real"],
  ["verdict.undo", "Undid a verdict"],
]);

function rowOf({ at, who, action, subject, camera }) {
  const ofAlert = /^(verdict|alert)\./.test(action);
  const what = ofAlert
    ? h("a", { href: href(["alerts", subject], { review: "all" }) }, "An alert")
    : h("bdi", subject);
  const done = ACTIONS.get(action) ?? action;
  return [moment(at), h("bdi", who), done, what, camera && h("bdi", nameOf(camera))];
}

export function auditSection(signal, { who, camera }) {
  const list = h(".stack");
  async function content() {
    const log = table(["When", "Who", "Action", "Subject", "Camera"], []);
    let cursor;
    async function fetchPage() {
      const page = await get("audit", { who, camera, cursor }, { signal });
      log.add(page.items.map(rowOf));
      cursor = page.next;
      older.hidden = !cursor;
      return page.items.length;
    }
    const older = button("Load older entries", fetchPage);
    if (await fetchPage()) return [log.element, h(".foot", older)];
    return empty(
      "clock",
      "No entries",
      who || camera ? "None match these filters." : "Verdicts and changes are listed here.",
    );
  }
  load(list, content, signal);

  const filter =
    (key) =>
    ({ target }) =>
      go(["settings", "audit"], { who, camera, [key]: target.value.trim() });
  const filters = h(
    ".row",
    h("input", {
      type: "search",
      placeholder: "A name, or part of it",
      "aria-label": "Who",
      value: who,
      onchange: filter("who"),
    }),
    select(historyChoices(camera), camera, { "aria-label": "Camera", onchange: filter("camera") }),
  );
  return h("section.card", filters, list);
}
