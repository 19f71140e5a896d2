// One camera on the wall.

import { placesOf } from "../camera/shapes.js";
import { sketch } from "../camera/sketch.js";
import { liveThings } from "../camera/things.js";
import { trace } from "../charts/trace.js";
import { get, path } from "../core/api.js";
import { arming, armingWords } from "../core/arming.js";
import { cameras, nameOf } from "../core/cameras.js";
import { h, refiller, set } from "../core/dom.js";
import { href } from "../core/route.js";
import { SECOND, duration } from "../core/time.js";
import { titleOf } from "../review/labels.js";
import { icon } from "../ui/icons.js";
import { badge } from "../ui/states.js";
import { UNUSUAL_FROM, gapOf } from "./standing.js";
import { presentStanding, veil } from "./veil.js";

/** How near the camera is to alerting. An alert opens at 1. */
function levelOf(unusual) {
  if (unusual === null || cameras.lost) return "–";
  return unusual >= 1 ? "Very high" : unusual >= UNUSUAL_FROM ? "High" : "Usual";
}

/** The things, zones and lines over a tile that plays. */
function overlays(id, picture) {
  const state = { shapes: [] };
  const [things, drawing] = [liveThings(), sketch(state, () => "")];
  const element = h(".layer", { "aria-hidden": "true" }, things.layers, drawing.element);
  get(path`cameras/${id}`).then(
    (camera) => {
      state.shapes = placesOf(camera);
      drawing.render();
    },
    () => {},
  );
  function show() {
    things.show(picture, true);
    drawing.fit(picture.canvas.width, picture.canvas.height);
  }
  return { element, show };
}

export function wallTile(id, pictures) {
  const element = h("li.tile", { "data-camera": id });
  const picture = pictures.add(id, element, () => show());
  const [cover, line] = [veil(), trace()];
  const [name, state, call, level] = [h("bdi.clip"), h("span"), h(".call"), h("span.level")];
  const [rename, restate, recall, relevel] = [name, state, call, level].map(refiller);
  const gap = h("p.gap.clip");
  const regap = refiller(gap);
  const marks = h(".row.marks");
  const remarks = refiller(marks);
  const progress = h("progress", { "aria-label": "Learning" });
  const chart = h(".row.traced", line.element, level);
  const link = h(
    "a",
    { href: href(["cameras", id]) },
    h(".screen", picture.canvas, cover.element, cover.mark, marks, gap, progress),
    h(".caption", h("h2.grow", name), state),
    chart,
  );
  element.append(link, call);
  let drawn;

  function show() {
    const tile = cameras.byId.get(id);
    if (!tile) return;
    const { group, tone, symbol, text, veil: veiled } = presentStanding(tile);
    const alert = group === "alerting" && tile.alert;
    set(element, { "data-tone": alert ? "alert" : tone });
    rename(nameOf(id), () => nameOf(id));
    restate([tone, text], () => badge(tone, symbol, text));
    recall(
      alert && [alert.id, alert.label],
      () =>
        alert &&
        h(
          "a",
          { href: href(["alerts", alert.id]) },
          icon("alert"),
          h("span.clip.grow", titleOf(alert)),
          "Review",
          icon("forward"),
        ),
    );
    picture.plays = Boolean(alert);
    cover.show(tile, picture);
    if (picture.playing && !drawn) cover.element.before((drawn = overlays(id, picture)).element);
    if (!picture.playing) drawn = drawn?.element.remove();
    drawn?.show();
    const armed = arming.byId.get(id);
    const unarmed = armed && !["armed", "triggered"].includes(armed.state) && armingWords(armed);
    remarks([tile.group, unarmed?.text], () => [
      tile.group && badge("quiet", null, h("bdi", tile.group)),
      unarmed && badge("info", unarmed.symbol, unarmed.text),
    ]);
    const missing = !veiled && gapOf(tile);
    regap(missing, () => missing);
    const learning = tile.learning !== null && ["learning", "partly"].includes(group);
    set(progress, { hidden: !learning, value: tile.learning });
    if (!picture.visible) return;
    relevel(levelOf(tile.unusual), () => levelOf(tile.unusual));
    line.show(tile.trace);
    set(chart, {
      title: `Activity over the last ${duration(tile.trace.length * cameras.stepS * SECOND)}. The dashed line is the alert level.`,
    });
  }
  return { id, element, show };
}
