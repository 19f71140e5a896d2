// A choice of several cameras, which stays usable with hundreds.

import { cameraChoices } from "../core/cameras.js";
import { h } from "../core/dom.js";
import { button } from "./forms.js";

const FILTER_ABOVE = 8;

export function cameraPicker(legend, chosen = [], attributes = {}) {
  const rows = cameraChoices(...chosen)
    .slice(1)
    .map(([id, name]) => {
      const box = h("input", { type: "checkbox", value: id, checked: chosen.includes(id) });
      return { id, box, element: h("label.check", box, h("bdi.clip", name)) };
    });
  const oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    for (const { id, element } of rows)
      element.hidden = !`${id} ${element.textContent}`.toLowerCase().includes(wanted);
  };
  function toggleShown() {
    const shown = rows.filter(({ element }) => !element.hidden);
    const tick = shown.some(({ box }) => !box.checked);
    for (const { box } of shown) box.checked = tick;
  }
  const filter = h("input.grow", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the cameras",
    oninput,
  });
  return {
    element: h(
      "fieldset.picker",
      attributes,
      h("legend", legend),
      rows.length > FILTER_ABOVE && h(".row", filter, button("All or none", toggleShown)),
      h(".options", rows.length ? rows.map((row) => row.element) : "There are no cameras yet."),
    ),
    ids: () => rows.filter(({ box }) => box.checked).map(({ id }) => id),
  };
}
