// What stands in for content that is loading, absent or lost, and the labels of states.

import { fill, h } from "../core/dom.js";
import { sentence } from "../core/words.js";
import { icon } from "./icons.js";

const RETRY_MS = 3000;

export const loading = (text = "Loading…") => h(".state", { role: "status" }, h(".spinner"), text);

export const empty = (symbol, title, text, ...actions) =>
  h(".state", icon(symbol), h("h2", title), text && h("p", text), actions);

/** A passing failure is retried while it is shown: a screen on a wall has nobody at it. */
export function failure(error, retry) {
  async function keepTrying() {
    if (!element.isConnected) return;
    await retry();
    setTimeout(keepTrying, RETRY_MS);
  }
  if (retry && error.passing) setTimeout(keepTrying, RETRY_MS);
  async function onclick() {
    again.ariaBusy = "true";
    await retry();
    again.ariaBusy = null;
  }
  const again = retry && h("button", { type: "button", onclick }, "Try again");
  const element = h(
    ".state.failed",
    { role: "alert" },
    icon("alert"),
    h("h2", "That could not be loaded"),
    h("p", sentence(error.message)),
    again,
  );
  return element;
}

/** `tone` is good, warn, bad, info or quiet. A symbol and words say the same as the colour. */
export const badge = (tone, symbol, text) =>
  h(`span.badge.${tone}`, symbol && icon(symbol), h("span", text));

export const notice = (tone, symbol, ...content) =>
  h(`.notice.${tone}`, { role: tone === "bad" && "alert" }, icon(symbol), h("div", content));

/** Fills `element` with what `make` resolves to, or with its error and a way to try again. */
export async function load(element, make, signal) {
  if (!element.hasChildNodes()) fill(element, loading());
  try {
    const content = await make();
    if (!signal.aborted) fill(element, content);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === undefined) reportError(error);
    const retry = () => load(element, make, signal);
    fill(element, failure(error, retry));
  }
}

export const card = (title, hint, ...content) =>
  h("section.card", h("header", h("h2", title), hint && h("p.hint", hint)), content);
