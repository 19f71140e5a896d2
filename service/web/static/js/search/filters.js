// The description and the filters of a search, which the page's address holds.

import { getAll } from "../core/api.js";
import { cameraChoices } from "../core/cameras.js";
import { fill, h } from "../core/dom.js";
import { OBJECTS } from "../core/kinds.js";
import { go, href } from "../core/route.js";
import { capital, plural } from "../core/words.js";
import { select, submit } from "../ui/forms.js";
import { rangePicker } from "../ui/range_picker.js";

/** `again` repeats a search whose address has not changed. */
export function searchForm(query, again, signal) {
  const words = h("input.grow", {
    type: "search",
    "aria-label": "Describe the footage",
    placeholder: "Describe the footage, in English",
    maxlength: 200,
    value: query.q,
    autofocus: !query.q && !query.like && !query.like_result,
  });
  function search(keys) {
    const q = words.value.trim();
    const next = { ...query, ...keys, q, ...(q && { like: null, like_result: null }) };
    if (href(["search"], next) === location.hash) again();
    else go(["search"], next);
  }
  function choice(key, label, choices) {
    const onchange = ({ target }) => search({ [key]: target.value });
    return select(choices, query[key], { "aria-label": label, onchange });
  }
  function ifAny(key, label, names) {
    const known = [...new Set([...names, query[key]])].filter(Boolean).sort();
    const choices = [["", `All ${key}s`], ...known.map((name) => [name, name])];
    return known.length > 0 && choice(key, label, choices);
  }

  const places = h("span.places");
  function offer(all) {
    const groups = all.map(({ group }) => group);
    const chosen = all.filter(({ id }) => !query.camera || id === query.camera);
    const zones = chosen.flatMap((camera) => Object.keys(camera.zones ?? {}));
    fill(places, ifAny("group", "Group", groups), ifAny("zone", "Zone", zones));
  }
  offer([]);
  // A server that is lost has its banner.
  getAll("cameras", {}, { signal }).then(offer, () => {});

  const objects = OBJECTS.map((name) => [name, capital(plural(name))]);
  function onsubmit(event) {
    event.preventDefault();
    search();
  }
  return h(
    "form.row.search",
    { role: "search", onsubmit },
    words,
    submit("Search"),
    h(
      ".narrowing",
      rangePicker(query, search).element,
      choice("camera", "Camera", cameraChoices(query.camera)),
      choice("object", "Object", [["", "All objects"], ...objects]),
      places,
    ),
  );
}
