// The receivers of notifications, how delivery to each stands, and managing them.

import { get, path, post, remove } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { SECOND, duration, when } from "../core/time.js";
import { count, sentence } from "../core/words.js";
import { confirmLoss } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { badge, empty, failure, loading, notice } from "../ui/states.js";
import { askReceiver } from "./receiver_form.js";

const TYPES = { webhook: "Webhook", apprise: "Apprise", mqtt: "MQTT" };
const HOW = "A receiver is a messenger or mailbox, a webhook, or an MQTT broker.";
const NO_LINKS =
  "Notifications have no link to their alert. " +
  "Set public_url in the config file to this console's address, and restart the service.";

function stateOf({ status, on_duty: onDuty, last_attempt: last }) {
  if (status === "failing") return badge("bad", "alert", "Failing");
  if (!onDuty) return badge("quiet", "clock", "Outside its schedule");
  if (!last) return badge("quiet", "bell", "Nothing sent yet");
  return last.problem ? badge("warn", "alert", "No picture") : badge("good", "check", "Working");
}

/** One result only, the latest, so that it never contradicts the badge. */
function resultOf({ problem, last_attempt: last }) {
  if (problem && problem !== last?.problem) return notice("bad", "alert", sentence(problem));
  if (!last) return null;
  const [what, at] = [last.test ? "The test" : "The last notification", when(last.at)];
  if (problem) return notice("bad", "alert", `${what} failed at ${at}. ${sentence(problem)}`);
  if (last.problem) {
    return notice("warn", "alert", `${what} was delivered at ${at}, but ${last.problem}.`);
  }
  return notice("good", "check", `${what} was delivered at ${at}.`);
}

function repeatsOf({ acknowledge_within_s: withinS, repeats, escalate_to: next }) {
  if (!withinS) return null;
  const wait = duration(withinS * SECOND);
  const again = repeats > 0 && `Repeated ${count(repeats, "time")}, every ${wait}`;
  const onward = next && (again ? `then passed to ${next}` : `Passed to ${next} after ${wait}`);
  return [again, onward].filter(Boolean).join(", ");
}

function factsOf(receiver) {
  const { delivered, waiting, dropped, last_delivered: last } = receiver;
  const facts = [
    [TYPES[receiver.type], receiver.target],
    ["Set up in", receiver.origin === "config" && "The config file, and can be changed only there"],
    ["Cameras", receiver.cameras?.map(nameOf).join(", ") ?? (!receiver.groups && "All")],
    ["Groups", receiver.groups?.join(", ")],
    ["Alerts", receiver.report_only ? "None" : receiver.kinds.join(", ")],
    ["Report", receiver.report_at && `Every day at ${receiver.report_at} (${receiver.timezone})`],
    ["Rules", receiver.rules?.join(", ")],
    ["Labels", receiver.labels?.join(", ")],
    ["Objects", receiver.objects?.join(", ")],
    ["Only", receiver.escalations_only && "What other receivers pass on to it"],
    ["Unanswered", repeatsOf(receiver)],
    ["Schedule", receiver.schedule ?? "Always"],
    [
      "Delivery",
      `${delivered} sent, ${waiting} waiting, ${dropped} dropped${last ? `; last sent ${when(last)}` : ""}`,
    ],
  ];
  return h(
    "dl.facts",
    facts.map(([term, value]) => value && [h("dt", term), h("dd", value)]),
  );
}

function receiverCard(name, onChanged, edit) {
  const [state, facts, result] = [h("span.grow"), h(".stack"), h("div", { role: "status" })];
  const [restate, refacts, reresult] = [state, facts, result].map(refiller);
  const test = () =>
    post(path`notifications/${name}/test`, undefined, { timeoutMs: 180_000 }).then(onChanged);
  const drop = () =>
    confirmLoss(
      "Remove this receiver?",
      [h("bdi", name), " will be told of no more alerts."],
      "Remove",
      () => remove(path`notifications/${name}`).then(onChanged),
    );
  const editing = h(
    ".row",
    button(`Change ${name}`, () => edit(name), { symbol: "edit", bare: true }),
    button(`Remove ${name}`, drop, { symbol: "trash", bare: true }),
  );
  const heading = h(
    ".heading",
    h("h2", name),
    state,
    button("Send a test", test, { symbol: "bell" }),
    editing,
  );
  function show(receiver) {
    restate(receiver, () => stateOf(receiver));
    editing.hidden = receiver.origin !== "api";
    refacts(receiver, () => [
      factsOf(receiver),
      receiver.warnings.map((text) => notice("warn", "alert", sentence(text))),
    ]);
    reresult([receiver.problem, receiver.last_attempt], () => resultOf(receiver));
  }
  return { element: h("section.card", h(".stack", heading, facts, result)), show };
}

export function receiversSection(signal) {
  const section = h(".stack", loading());
  const refill = refiller(section);
  const cards = new Map();
  async function edit(name) {
    const { items } = await get("notifications", {}, { signal });
    const receiver = name ? items.find((each) => each.name === name) : {};
    if (receiver)
      askReceiver(
        receiver,
        items.map((each) => each.name),
        askAgain,
      );
  }
  const add = button("Add a receiver", () => edit(), { symbol: "add", look: ".primary" });
  function content(receivers) {
    if (!receivers.length) return h(".card", empty("bell", "Nobody is notified", HOW, add));
    return [
      h(".row", h("p.hint.grow", HOW), add),
      !receivers[0].links && notice("warn", "alert", NO_LINKS),
      receivers.map(({ name }) => cards.get(name).element),
    ];
  }
  async function show() {
    let receivers;
    try {
      receivers = (await get("notifications", {}, { signal })).items;
    } catch (error) {
      if (error.status === undefined) throw error;
      // An old "Working" must not pass for the present.
      return refill(error.message, () => failure(error));
    }
    for (const receiver of receivers) {
      const { name } = receiver;
      if (!cards.has(name)) cards.set(name, receiverCard(name, askAgain, edit));
      cards.get(name).show(receiver);
    }
    const facts = receivers.map(({ name, links }) => [name, links]);
    refill(facts, () => content(receivers));
  }
  const askAgain = poll(show, 3000, signal);
  return section;
}
