// Modal dialogs.

import { h } from "../core/dom.js";
import { button, form } from "./forms.js";

/** `content` is given the function that closes it. */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  element.append(
    h(
      ".stack",
      h("h2", title),
      content(() => element.close()),
    ),
  );
  document.getElementById("app").append(element);
  element.showModal();
  return element;
}

/** A form that closes once `work` has succeeded. */
export function ask(title, fields, verb, work, look = ".primary") {
  dialog(title, (close) =>
    form(
      () => work().then(close),
      fields,
      h(".actions", button("Cancel", close), h(`button${look}`, { type: "submit" }, verb)),
    ),
  );
}

export const confirmLoss = (title, text, verb, work) =>
  ask(title, h("p", text), verb, work, ".danger");
