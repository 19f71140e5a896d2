// Buttons and forms that wait for the server, and say what it refused.

import { fill, h, set } from "../core/dom.js";
import { sentence } from "../core/words.js";
import { icon } from "./icons.js";
import { notice } from "./states.js";
import { toast } from "./toast.js";

const complain = (text) => toast(text, { failed: true });

/** Runs `work` unless `element` is already busy. Disabling it instead would drop the focus. */
export async function attempt(element, work, onRefusal = complain) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (error.status === undefined) reportError(error);
    onRefusal(sentence(error.message), error);
  } finally {
    element.ariaBusy = null;
  }
}

/** `look` is classes, as in ".primary". With `bare`, the label is only for screen readers. */
export function button(label, work, { symbol, look = "", key, bare, ...attributes } = {}) {
  const element = h(
    `button${look}${bare ? ".bare" : ""}`,
    { type: "button", onclick: () => attempt(element, work), ...attributes },
    symbol && icon(symbol),
    !bare && h("span", label),
    key && h("kbd", { "aria-hidden": "true" }, key),
  );
  return bare ? set(element, { "aria-label": label, title: label }) : element;
}

export const submit = (label, attributes = {}) =>
  h("button.primary", { type: "submit", ...attributes }, label);

let hints = 0;

export function field(label, control, hint) {
  const id = hint && `hint-${++hints}`;
  set(control, { "aria-describedby": id });
  return h(".field", h("label", h("span", label), control), hint && h("p.hint", { id }, hint));
}

/** For addresses, ids and secrets, which a phone would capitalise and correct. */
export const VERBATIM = { autocapitalize: "none", autocomplete: "off", spellcheck: "false" };

export function select(choices, value, attributes = {}) {
  const options = choices.map(([id, text]) =>
    h("option", { value: id, selected: id === value }, text),
  );
  return h("select", attributes, options);
}

/** Checkboxes, of which `chosen` gives the values. Each choice is [value, text]. */
export function ticks(legend, choices, ticked, attributes = {}) {
  const boxes = choices.map(([value]) =>
    h("input", { type: "checkbox", value, checked: ticked.includes(value) }),
  );
  const labels = boxes.map((box, n) => h("label.check", box, h("bdi", choices[n][1])));
  return {
    element: h("fieldset.picker.ticks", attributes, h("legend", legend), h(".row", labels)),
    chosen: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}

/** A number of seconds, in the largest unit that gives a whole one. */
export function timeSpan(label, seconds, attributes, hint) {
  const units = [
    ["1", "seconds"],
    ["60", "minutes"],
    ["3600", "hours"],
  ];
  const [size] = units.findLast(([each]) => seconds && seconds % each === 0) ?? units[0];
  const value = seconds == null ? null : seconds / size;
  const number = h("input", { type: "number", min: 0, step: "any", value, ...attributes });
  const unit = select(units, size, { "aria-label": "Unit" });
  return {
    element: field(label, h("span.amount", set(number, { "aria-label": label }), unit), hint),
    seconds: () => (number.value === "" ? null : number.value * unit.value),
  };
}

/**
 * Puts a refusal such as "rules.exit.toward: …" under the control with the innermost of those
 * keys as its `name`, until the next edit. False if there is none.
 */
function blame(element, message) {
  const [, keys = "", text] = message.match(/^([^:]+): (.*)/s) ?? [];
  const shown = [...element.elements].filter((each) => !each.closest("[hidden]"));
  const named = (key) => shown.find(({ name }) => name && name === key);
  const control = keys.split(".").reverse().map(named).find(Boolean);
  if (!control) return false;
  const fault = h("p.fault", { role: "alert", id: `hint-${++hints}` }, sentence(text));
  control.closest(".field, fieldset").append(fault);
  control.closest("details")?.toggleAttribute("open", true);
  set(control, { "aria-invalid": "true", "aria-errormessage": fault.id }).focus();
  fault.scrollIntoView({ block: "nearest" });
  function withdraw() {
    fault.remove();
    set(control, { "aria-invalid": null, "aria-errormessage": null });
  }
  for (const type of ["input", "submit"]) element.addEventListener(type, withdraw, { once: true });
  return true;
}

/**
 * The last child holds the buttons. A refusal appears beside its field, or else above them, and
 * what was typed stays.
 */
export function form(work, ...children) {
  const problem = h(".problem");
  const refuse = (text, { message }) =>
    blame(element, message) || fill(problem, notice("bad", "alert", text));
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    attempt(element, work, refuse);
  };
  const element = h("form.stack", { onsubmit }, children.slice(0, -1), problem, children.at(-1));
  return element;
}
