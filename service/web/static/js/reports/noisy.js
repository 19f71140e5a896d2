// A noisy camera: where in its picture the false alerts come from, and the offer to ignore that.

import { get, path, urlOf } from "../core/api.js";
import { fill, h, svg } from "../core/dom.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { count, sentence } from "../core/words.js";
import { overlay, rectangles } from "../ui/boxes.js";
import { ask } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { setting } from "../ui/setting.js";
import { load, notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";

/** A camera that is offline, or only recordings, may have no picture but an alert's. */
function pictureOf(id, { boxes, area, pictured_alert: alert }) {
  const layer = overlay(".sources", { "aria-hidden": "true" });
  fill(layer.shares, svg("g.heat", rectangles(boxes)), area && svg("g.area", rectangles([area])));
  const sources = [
    urlOf(path`cameras/${id}/picture.jpg`, { size: "large", caption: false }),
    alert && urlOf(path`alerts/${alert}/snapshot.jpg`),
  ].filter(Boolean);
  const image = h("img", {
    src: sources.shift(),
    alt: "The camera's picture, with its false alerts shaded",
    onload: () => layer.fit(image.naturalWidth, image.naturalHeight),
    onerror: () => (sources.length ? (image.src = sources.shift()) : image.remove()),
  });
  return h(".screen", image, layer.element);
}

function warningsOf({ real_inside: real, rules }) {
  const texts = [
    real > 0 && `${count(real, "real alert")} came from there too, and might have been missed.`,
    rules.length > 0 && `These rules would not see it either: ${rules.join(", ")}.`,
  ];
  return texts.filter(Boolean).map((text) => notice("warn", "alert", text));
}

function offer(camera, found, onAdded) {
  async function add() {
    const route = path`cameras/${camera.camera}/tuning`;
    const tuning = setting(route, await get(route));
    await tuning.update(({ ignore_zones: zones }) => ({ ignore_zones: [...zones, found.area] }));
    toast("Ignore zone added");
    onAdded();
  }
  const words = [
    "Motion in the outlined area of ",
    h("bdi", camera.name),
    " will raise no alert, even an intruder's. The zone can be changed or removed on the camera's page.",
  ];
  const content = () => [pictureOf(camera.camera, found), h("p", words), warningsOf(found)];
  const confirm = () => ask("Ignore this area?", content(), "Add ignore zone", add);
  return h(".row.unprinted", button("Ignore this area…", confirm));
}

export function noisyCard(camera, days, signal) {
  const body = h(".stack");
  const id = camera.camera;
  async function sources() {
    if (!camera.false) return h("p.hint", "Judge its alerts to see where false ones come from.");
    const found = await get(path`cameras/${id}/false-alerts`, days, { signal });
    const { area, alerts, false_inside: inside } = found;
    const from = `${inside} of ${count(alerts, "false alert")} came from the outlined area.`;
    return [
      alerts > 0 && pictureOf(id, found),
      h("p", area ? from : sentence(found.why_not)),
      warningsOf(found),
      area && session.admin && offer(camera, found, show),
    ];
  }
  const show = () => load(body, sources, signal);
  show();
  const counts = [
    [camera.false, "false"],
    [camera.silenced, "silenced"],
    [camera.unjudged, "not judged"],
    [camera.real, "real"],
  ].flatMap(([number, kind]) => (number ? `${number} ${kind}` : []));
  const title = h("h3", h("a", { href: href(["cameras", id]) }, h("bdi", camera.name)));
  return h("section.card", h("header", title, h("p.hint", counts.join(", "))), body);
}
