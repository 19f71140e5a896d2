// The receivers of notifications, how delivery to each stands, and a test of it.

import { get, path, post } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { when } from "../core/time.js";
import { sentence } from "../core/words.js";
import { button } from "../ui/forms.js";
import { badge, empty, failure, loading, notice } from "../ui/states.js";

const TYPES = { webhook: "Webhook", apprise: "Apprise", mqtt: "MQTT" };
const HOW = "Webhooks, Apprise URLs and MQTT brokers are named in the config file.";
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

function factsOf(receiver) {
  const { delivered, waiting, dropped, last_delivered: last } = receiver;
  const facts = [
    [TYPES[receiver.type], receiver.target],
    ["Cameras", receiver.cameras?.map(nameOf).join(", ") ?? "All"],
    ["Alerts", receiver.kinds.join(", ")],
    ["Schedule", receiver.schedule ?? "Always"],
    [
      "Delivery",
      `${delivered} sent, ${waiting} waiting, ${dropped} dropped${last ? `; last sent ${when(last)}` : ""}`,
    ],
  ];
  return h(
    "dl.facts",
    facts.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

function receiverCard(name, onTested) {
  const [state, facts, result] = [h("span.grow"), h(".stack"), h("div", { role: "status" })];
  const [restate, refacts, reresult] = [state, facts, result].map(refiller);
  const test = () =>
    post(path`notifications/${name}/test`, undefined, { timeoutMs: 180_000 }).then(onTested);
  const heading = h(
    ".heading",
    h("h2", name),
    state,
    button("Send a test", test, { symbol: "bell" }),
  );
  function show(receiver) {
    restate(receiver, () => stateOf(receiver));
    refacts(receiver, () => factsOf(receiver));
    reresult([receiver.problem, receiver.last_attempt], () => resultOf(receiver));
  }
  return { element: h("section.card", h(".stack", heading, facts, result)), show };
}

export function receiversSection(signal) {
  const section = h(".stack", loading());
  const refill = refiller(section);
  const cards = new Map();
  function content(receivers) {
    if (!receivers.length) return h(".card", empty("bell", "Nobody is notified", HOW));
    return [
      h("p.hint", HOW),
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
      if (!cards.has(name)) cards.set(name, receiverCard(name, askAgain));
      cards.get(name).show(receiver);
    }
    // A restart can bring other receivers.
    const facts = receivers.map(({ name, links }) => [name, links]);
    refill(facts, () => content(receivers));
  }
  const askAgain = poll(show, 3000, signal);
  return section;
}
