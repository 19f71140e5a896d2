// Every camera, the most pressing first.

import { findButton } from "../camera/find.js";
import { byName, cameras, nameOf } from "../core/cameras.js";
import { fill, h, refiller, set } from "../core/dom.js";
import { note } from "../core/route.js";
import { session } from "../core/session.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/states.js";
import { steadyOrder } from "./order.js";
import { livePictures } from "./pictures.js";
import { standingOf } from "./standing.js";
import { wallTile } from "./tile.js";

const GROUPS = [
  ["alerting", "alerting", "warn", "alert"],
  ["faulty", "not watched", "bad", "offline"],
  ["partly", "partly watched", "warn", "info"],
  ["learning", "learning", "info", "learn"],
  ["watching", "watched", "good", "check"],
  ["recorded", "replayed", "quiet", "clock"],
];
// Up to this many tiles are large, and get the larger picture.
const FEW = 6;

const addLink = (look) =>
  session.admin &&
  h(`a.button${look}`, { href: "#/add-camera" }, icon("add"), h("span", "Add a camera"));

function nothing() {
  if (cameras.byId.size)
    return empty("search", "No camera matches", "Change the filter to see the others.");
  const text = session.admin
    ? "Find or add cameras, and they are watched within seconds."
    : "An admin can add some.";
  const importLink = h("a.button", { href: "#/import" }, "Import");
  const ways = session.admin && h(".row.ways", findButton(".primary"), importLink, addLink(""));
  return empty("camera", "No cameras yet", text, ways);
}

export function wallPage({ query, signal }) {
  const few = cameras.byId.size <= FEW;
  const grid = h(few ? "ul.wall.few" : "ul.wall", { "aria-label": "Cameras" });
  const pictures = livePictures(few ? "large" : "small", signal);
  const reorder = steadyOrder(grid, signal);
  const tiles = new Map();
  const vacancy = h("div");
  const revacancy = refiller(vacancy);
  let only = query.show;

  function refilter() {
    note([], { show: only, q: words.value });
    show({ atOnce: true });
  }
  const words = h("input.filter", {
    type: "search",
    placeholder: "Find a camera",
    "aria-label": "Find a camera",
    value: query.q,
    oninput: refilter,
  });
  const chips = GROUPS.map(([group, title, tone, symbol]) => {
    const number = h("strong");
    const onclick = () => {
      only = only === group ? null : group;
      refilter();
    };
    return {
      group,
      number,
      element: h(`button.chip.${tone}`, { type: "button", onclick }, icon(symbol), number, title),
    };
  });

  function show(how) {
    for (const [id, tile] of tiles) {
      if (cameras.byId.has(id)) continue;
      pictures.remove(tile.element);
      tiles.delete(id);
    }
    const all = [...cameras.byId.values()].map((camera) => {
      if (!tiles.has(camera.id)) tiles.set(camera.id, wallTile(camera.id, pictures));
      const text = `${camera.id} ${nameOf(camera.id)} ${camera.group ?? ""}`.toLowerCase();
      return { ...tiles.get(camera.id), ...standingOf(camera), text };
    });
    for (const { group, number, element } of chips) {
      const members = all.filter((tile) => tile.group === group).length;
      fill(number, cameras.lost ? "?" : String(members));
      // Most sites never have a replayed camera.
      const hidden = group === "recorded" && !members && only !== group;
      set(element, { "aria-pressed": `${only === group}`, "data-none": !members, hidden });
    }
    const wanted = words.value.trim().toLowerCase();
    const shown = all
      .filter(({ group, text }) => (!only || group === only) && text.includes(wanted))
      .sort((a, b) => a.rank - b.rank || byName(a.id, b.id));
    for (const tile of shown) tile.show();
    reorder(
      shown.map((tile) => tile.element),
      how,
    );
    revacancy([shown.length > 0, all.length > 0], () => !shown.length && nothing());
  }

  cameras.addEventListener("change", () => show(), { signal });
  show();
  const heading = h(
    ".heading.wall-heading",
    h("h1", "Cameras"),
    h(
      ".row.chips",
      chips.map((chip) => chip.element),
    ),
    words,
    addLink(".add"),
  );
  return h(".page.full", heading, grid, vacancy);
}
