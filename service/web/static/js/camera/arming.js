// A camera's group, and when it is armed.

import { arming } from "../core/arming.js";
import { nameOf } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { session } from "../core/session.js";
import { armingRow } from "../shell/arming.js";
import { ask } from "../ui/dialog.js";
import { VERBATIM, button, field, select } from "../ui/forms.js";
import { DAYS, ownZone, periodFields, periodInWords, zoneField } from "../ui/schedule.js";
import { same } from "../ui/setting.js";
import { card } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { overrideNote } from "./rules.js";

const KEYS = ["group", "timezone", "armed", "exit_delay_s", "entry_delay_s", "usual_hours"];
const MODES = {
  always: "Always, unless disarmed by hand",
  schedule: "By a schedule",
  hand: "Only by hand",
};
const NO_EFFECT =
  "Arming changes nothing here: no rule depends on it, and the usual hours are off.";

const isWholeWeek = ({ days, from = "00:00", to = "24:00" }) =>
  days.length === 7 && from === "00:00" && to === "24:00";

function modeOf({ armed }) {
  if (!armed || armed.some(isWholeWeek)) return "always";
  return armed.length ? "schedule" : "hand";
}

function factsOf(camera) {
  const mode = modeOf(camera);
  const periods = mode === "schedule" && camera.armed.map((each) => h("p", periodInWords(each)));
  const facts = [
    ["Group", h("bdi", camera.group ?? "None")],
    ["Armed", periods || MODES[mode]],
    ["Time zone", camera.timezone ?? "The server's"],
    ["Delays", `${camera.exit_delay_s} s to leave, ${camera.entry_delay_s} s to disarm`],
    ["Usual hours", camera.usual_hours ? "On" : "Off"],
  ];
  return h(
    "dl.facts",
    facts.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

async function askArming(stored) {
  const seen = await stored.reload();
  const group = h("input", { name: "group", list: "groups", value: seen.group, ...VERBATIM });
  const groups = arming.groups.map(({ name }) => h("option", { value: name }));
  const zone = zoneField(seen.timezone, "The camera's own, for its schedule and its usual hours.");
  const periods = periodFields("armed", seen.armed);
  const mode = select(Object.entries(MODES), modeOf(seen), { onchange });
  const [exit, entry] = ["exit_delay_s", "entry_delay_s"].map((name) =>
    h("input", { type: "number", name, min: 0, step: "any", required: true, value: seen[name] }),
  );
  const hours = h("input", { type: "checkbox", checked: seen.usual_hours });
  periods.element.hidden = mode.value !== "schedule";
  function onchange() {
    periods.element.hidden = mode.value !== "schedule";
    if (!periods.element.hidden) zone.input.value ||= ownZone();
  }

  // Null would mean the config's schedule, so "always" is a period of the whole week.
  const schedules = { always: () => [{ days: DAYS }], schedule: periods.value, hand: () => [] };
  const values = () => ({
    group: group.value.trim() || null,
    timezone: zone.value(),
    armed: schedules[mode.value](),
    exit_delay_s: Number(exit.value),
    entry_delay_s: Number(entry.value),
    usual_hours: hours.checked,
  });
  const before = values();

  async function save() {
    const changed = Object.entries(values()).filter(([key, value]) => !same(value, before[key]));
    if (!changed.length) return;
    const fields = Object.fromEntries(changed);
    if (!(await stored.replace(fields, { seen, describe: factsOf }))) return;
    const kept = ["group", "timezone"].find((key) => fields[key] === null && stored.now[key]);
    if (kept) toast(`Saved. The ${kept} is the config file's: ${stored.now[kept]}`);
    else toast("Arming saved");
  }
  const fields = [
    h(".pair", field("Group", group, "Cameras of one group are armed together."), zone.element),
    h("datalist", { id: "groups" }, groups),
    field("Armed", mode),
    periods.element,
    h(
      ".pair",
      field("Exit delay, in seconds", exit, "To leave after arming by hand."),
      field("Entry delay, in seconds", entry, "To disarm before anybody is notified."),
    ),
    h("label.check", hours, "Alert on people and vehicles at unusual hours"),
  ];
  ask("Group and arming", fields, "Save", save);
}

export function armingCard(id, stored, signal) {
  const state = armingRow({ camera: id }, nameOf(id));
  const showState = () => state.show(arming.byId.get(id));
  arming.addEventListener("change", showState, { signal });
  showState();
  const facts = h(".stack");
  const refacts = refiller(facts);
  const change = button("Change group and arming", () => askArming(stored), { symbol: "edit" });
  stored.follow((camera) => {
    const matters =
      camera.usual_hours || Object.values(camera.rules).some(({ when }) => when === "armed");
    refacts([KEYS.map((key) => camera[key]), matters, camera.overridden], () => [
      factsOf(camera),
      !matters && h("p.hint", NO_EFFECT),
      session.admin && h(".row", change),
      overrideNote(stored, KEYS, "group and arming"),
    ]);
  });
  return card("Arming", null, state.element, facts);
}
