// Footage by description, or by likeness to an alert or to another result.

import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { rangeFilters } from "../core/range.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { sentence } from "../core/words.js";
import { button } from "../ui/forms.js";
import { empty, load, notice } from "../ui/states.js";
import { searchForm } from "./filters.js";
import { resultCard } from "./result.js";
import { saveAsPrompt } from "./saving.js";

const PAGE = 48;
const KEYS = ["q", "like", "like_result", "camera", "group", "zone", "object"];
const EXAMPLES = ["a white van", "a person in a blue jacket", "a bicycle", "people fighting"];

/** `matches` is the server's: null if it cannot tell whether anything fits. */
function summary({ q, like }, matches) {
  const words = ["“", h("bdi", q), "”"];
  if (matches === false) {
    const caveat = " It can miss what is small, dark, far away or never moved.";
    return h(".grow", notice("info", "info", h("strong", "Nothing matches ", words, "."), caveat));
  }
  if (matches) return h("p.hint.grow", "Things that look like ", words, ", best first.");
  const alert = like && h("a", { href: href(["alerts", like], { review: "all" }) }, "this alert");
  const about = q ? ["Footage most like ", words] : ["Footage like ", alert || "that result"];
  return h("p.hint.grow", about, ", best first. The nearest is shown even if nothing fits well.");
}

async function results(query, signal) {
  const chosen = Object.fromEntries(KEYS.map((key) => [key, query[key]]));
  const filters = { ...chosen, ...rangeFilters(query), limit: PAGE };
  const found = h("ul.results", { "aria-label": "Results" });
  const others = h("ul.results", { "aria-label": "Nearest footage" });
  const rest = h("section.stack", h("h2", "The nearest of the rest"), others);
  let cursor;
  async function fetchPage() {
    // The first search after a start waits for the model that reads it.
    const page = await get("search", { ...filters, cursor }, { signal, timeoutMs: 60_000 });
    for (const item of page.items)
      (page.matches === null || item.matches ? found : others).append(resultCard(item, query));
    found.hidden = !found.hasChildNodes();
    rest.hidden = !others.hasChildNodes();
    cursor = page.next;
    more.hidden = !cursor;
    return page;
  }
  const more = button("Show more", fetchPage);
  const { items, matches, left_out: leftOut } = await fetchPage();
  const save =
    query.q &&
    session.admin &&
    button("Save as a prompt", () => saveAsPrompt(query.q, query.camera), { symbol: "bell" });
  const advice = "Search keeps what moved, for a limited time. Try a longer period or fewer filters.";
  return [
    leftOut && notice("info", "info", h("strong", "Things were left out. "), sentence(leftOut)),
    h(".row.summary", summary(query, matches), save),
    items.length ? [found, rest, h(".foot", more)] : empty("search", "No footage found", advice),
  ];
}

export function searchPage({ query, signal }) {
  const found = h(".stack");
  function show() {
    if (query.q || query.like || query.like_result)
      return load(fill(found), () => results(query, signal), signal);
    const examples = EXAMPLES.map((q) =>
      h("a.button", { href: href(["search"], { ...query, q }) }, q),
    );
    const text = "Describe what something looks like, or what happened.";
    return fill(found, empty("search", "Search the footage", text, h(".row.examples", examples)));
  }
  show();
  return h(".page", h("h1", "Search"), searchForm(query, show, signal), found);
}
