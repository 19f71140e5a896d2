// Adding and changing a receiver. Its secrets are never read back: an empty field keeps one.

import { patch, path, post } from "../core/api.js";
import { arming } from "../core/arming.js";
import { h } from "../core/dom.js";
import { KINDS, OBJECTS } from "../core/kinds.js";
import { capital } from "../core/words.js";
import { cameraPicker } from "../ui/camera_picker.js";
import { ask } from "../ui/dialog.js";
import { VERBATIM, button, field, select, ticks, timeSpan } from "../ui/forms.js";
import { ownZone, periodFields, zoneField } from "../ui/schedule.js";
import { same } from "../ui/setting.js";
import { toast } from "../ui/toast.js";

const TYPES = {
  apprise: ["A message to people (Apprise)", "tgram://BOT_TOKEN/CHAT_ID"],
  webhook: ["A webhook", "https://example.org/hooks/oddframe"],
  mqtt: ["An MQTT broker", "mqtt://192.168.1.5"],
};
const KEPT = "Leave it empty to keep the stored one.";
const NARROW =
  "With rules, labels or objects, tick Offline and Tamper to hear of those too, " +
  "and the other kinds that you want.";

const text = (name, value, attributes) => h("input", { name, value, ...VERBATIM, ...attributes });
const typed = (input) => input.value.trim() || null;
const some = (list) => (list.length ? list : null);
const section = (title, open, ...content) =>
  h("details.section", { open }, h("summary", title), h(".stack", content));

function newSecret() {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  return `whsec_${btoa(String.fromCharCode(...bytes))}`;
}

// Each of these parts gives its `element`, and the `values` of its keys. Null is a key's default.

function addressPart({ type: fixed, target, settings = {} }) {
  const types = Object.entries(TYPES).map(([id, [title]]) => [id, title]);
  const type = select(types, fixed, { disabled: Boolean(fixed), onchange: show });
  const url = text("url", null, { required: !fixed, inputmode: "url" });
  const secret = text("secret");
  const make = button("Make a secret", () => {
    secret.value = newSecret();
    secret.select();
  });
  const username = text("username", settings.username);
  const password = text("password", null, { type: "password", autocomplete: "new-password" });
  const topic = text("topic", settings.topic, { placeholder: "oddframe" });
  const discovery = h("input", { type: "checkbox", checked: settings.discovery !== false });
  const once = "Copy it to the receiving program: it is not shown again.";
  const signing = h(
    ".stack",
    field("Secret", secret, fixed ? `${KEPT} ${once}` : once),
    h(".row", make),
  );
  const broker = h(
    ".stack",
    h(".pair", field("Username", username), field("Password", password, fixed && KEPT)),
    field("Topic", topic),
    h("label.check", discovery, "Announce the cameras to Home Assistant"),
  );
  function show() {
    Object.assign(url, { name: type.value, placeholder: TYPES[type.value][1] });
    signing.hidden = type.value !== "webhook";
    broker.hidden = type.value !== "mqtt";
  }
  show();
  const hint = fixed && `It goes to ${target}. ${KEPT} Another host needs the secrets typed again.`;
  return {
    element: [field("Type", type), field("URL", url, hint), signing, broker],
    values: () => ({
      [type.value]: typed(url),
      ...(!signing.hidden && { secret: typed(secret) }),
      ...(!broker.hidden && {
        username: typed(username),
        password: password.value || null,
        topic: typed(topic),
        discovery: discovery.checked,
      }),
    }),
  };
}

function filterPart(receiver) {
  const { cameras, groups, rules, labels, objects, kinds, settings = {} } = receiver;
  const picker = cameraPicker("Cameras", cameras ?? [], { name: "cameras" });
  const names = new Set([...arming.groups.map(({ name }) => name), ...(groups ?? [])]);
  const lists = Object.entries({
    groups: [[...names].map((name) => [name, name]), groups],
    kinds: [Object.entries(KINDS).map(([id, { title }]) => [id, title]), settings.kinds && kinds],
    objects: [OBJECTS.map((each) => [each, capital(each)]), objects],
  }).map(([name, [choices, ticked]]) => [
    name,
    ticks(capital(name), choices, ticked ?? [], { name, hidden: !choices.length }),
  ]);
  const words = [text("rules", rules?.join(", ")), text("labels", labels?.join(", "))];
  const split = ({ value }) =>
    value
      .split(",")
      .map((each) => each.trim())
      .filter(Boolean);
  return {
    element: section(
      "Which alerts",
      [cameras, groups, rules, labels, objects, settings.kinds].some(Boolean),
      h("p.hint", "What is left empty lets everything through. A camera or its group will do."),
      picker.element,
      lists.map(([, list]) => list.element),
      h(
        ".pair",
        words.map((input) => field(capital(input.name), input, "With commas between them.")),
      ),
      h("p.hint", NARROW),
    ),
    values: () =>
      Object.fromEntries([
        ["cameras", some(picker.ids())],
        ...lists.map(([name, list]) => [name, some(list.chosen())]),
        ...words.map((input) => [input.name, some(split(input))]),
      ]),
  };
}

function schedulePart({ settings = {}, timezone, report_at: reportAt, report_only: reportOnly }) {
  const given = Boolean(settings.schedule);
  const limited = h("input", { type: "checkbox", checked: given, onchange });
  const periods = periodFields("schedule", settings.schedule);
  const reports = h("input", { type: "checkbox", checked: Boolean(reportAt), onchange });
  const at = h("input", { type: "time", name: "report_at", value: reportAt ?? "07:00" });
  const alone = h("input", { type: "checkbox", checked: reportOnly });
  const report = h(
    ".stack",
    { hidden: !reportAt },
    field("Report at", at, "Yesterday's alerts and time watched, on this receiver's cameras."),
    h("label.check", alone, "Send only the report, and no alerts"),
  );
  const zone = zoneField(
    settings.timezone,
    "For the schedule, the report and the times in messages. The site's, if empty.",
  );
  function onchange() {
    periods.element.hidden = !limited.checked;
    report.hidden = !reports.checked;
    at.required = reports.checked;
    if (limited.checked || reports.checked) zone.input.value ||= timezone ?? ownZone();
  }
  periods.element.hidden = !given;
  const only = h("label.check", limited, "Only at certain times");
  const daily = h("label.check", reports, "Send a report each morning");
  const content = [only, periods.element, daily, report, zone.element];
  return {
    element: section("When, and the morning report", given || Boolean(reportAt), content),
    values: () => ({
      schedule: limited.checked ? periods.value() : null,
      timezone: zone.value(),
      report_at: reports.checked ? at.value : null,
      report_only: (reports.checked && alone.checked) || null,
    }),
  };
}

function repeatPart(receiver, others) {
  const { acknowledge_within_s: withinS, settings = {} } = receiver;
  const hint = "If empty, a message is sent once and goes no further.";
  const within = timeSpan("Repeat after", withinS, { name: "acknowledge_within_s" }, hint);
  const repeats = text("repeats", settings.repeats, { type: "number", min: 0, placeholder: "1" });
  const names = new Set([...others, receiver.escalate_to].filter(Boolean));
  const choices = [["", "Nobody"], ...[...names].map((name) => [name, name])];
  const next = select(choices, receiver.escalate_to, { name: "escalate_to" });
  const only = h("input", { type: "checkbox", checked: receiver.escalations_only });
  const enable = () => (repeats.disabled = next.disabled = within.seconds() === null);
  within.element.addEventListener("input", enable);
  enable();
  return {
    element: section(
      "If nobody acknowledges",
      Boolean(withinS || receiver.escalations_only),
      within.element,
      h(".pair", field("Repeats", repeats), field("Then notify", next)),
      h("label.check", only, "Notify this receiver only of what others pass on to it"),
    ),
    values: () => ({
      acknowledge_within_s: within.seconds(),
      repeats: repeats.disabled ? null : typed(repeats) && Number(repeats.value),
      escalate_to: (!next.disabled && next.value) || null,
      escalations_only: only.checked || null,
    }),
  };
}

/** `receiver` is {} for a new one. `names` are those of all receivers. */
export function askReceiver(receiver, names, onSaved) {
  const name = text("name", null, { required: true, maxlength: 64, placeholder: "guards" });
  const others = names.filter((each) => each !== receiver.name);
  const parts = [addressPart, filterPart, schedulePart, repeatPart].map((part) =>
    part(receiver, others),
  );
  const values = () => parts.flatMap((part) => Object.entries(part.values()));
  const before = receiver.name ? Object.fromEntries(values()) : {};
  async function save() {
    // Only what was touched, so that a secret, or what somebody else has changed, stays.
    const changed = values().filter(([key, value]) => !same(value, before[key] ?? null));
    const body = Object.fromEntries(changed);
    if (receiver.name) await patch(path`notifications/${receiver.name}`, body);
    else await post("notifications", { name: name.value.trim(), ...body });
    toast("Receiver saved. Send it a test");
    onSaved();
  }
  const fields = [!receiver.name && field("Name", name), parts.map((part) => part.element)];
  ask(receiver.name ? `Change ${receiver.name}` : "New receiver", fields, "Save", save);
}
