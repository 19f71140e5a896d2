// One result of a search. It opens its alert's video, or else leads to the recorder at that time.

import { urlOf } from "../core/api.js";
import { cameras, nameOf } from "../core/cameras.js";
import { h } from "../core/dom.js";
import { href } from "../core/route.js";
import { duration, moment, when } from "../core/time.js";
import { capital } from "../core/words.js";
import { overlay, rectangles } from "../ui/boxes.js";
import { dialog } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { badge } from "../ui/states.js";

const LEAD_IN_S = 2;

function picture({ thumbnail_url: url, box }) {
  const matched = overlay(".boxes.matched", { "aria-hidden": "true" });
  const onload = ({ target }) => matched.fit(target.naturalWidth, target.naturalHeight);
  matched.shares.append(...rectangles([box]));
  return h(
    ".screen",
    h("img", { loading: "lazy", src: urlOf(url), alt: "", onload }),
    matched.element,
  );
}

function player(result) {
  const { url, offset_s: offsetS } = result.video;
  const lost = () => h("p.hint", "The alert's video cannot be played just now.");
  const video = h("video", {
    src: `${urlOf(url)}#t=${Math.max(0, offsetS - LEAD_IN_S)}`,
    controls: true,
    autoplay: true,
    playsinline: true,
    "aria-label": "Video of the alert",
    onerror: () => screen.replaceWith(picture(result), lost()),
  });
  video.muted = true;
  const screen = h(".screen", video);
  return screen;
}

function open(result, query, facts) {
  const { id, camera, start, video, recorder_url: recorderUrl } = result;
  const link = (parts, keys, text) => h("a.button", { href: href(parts, keys) }, text);
  const alike = { ...query, q: null, like: null, like_result: id };
  const recorder = { href: recorderUrl, target: "_blank", rel: "noreferrer" };
  const unfilmed = "No alert has video of this, and this camera has no link to a recorder.";
  dialog(nameOf(camera), (close) => [
    h(".large", video ? player(result) : picture(result)),
    h("p.hint", [moment(start), ...facts].join(" · ")),
    !video && !recorderUrl && h("p.hint", unfilmed),
    h(
      ".actions.ways",
      recorderUrl && h(video ? "a.button" : "a.button.primary", recorder, "Open in the recorder"),
      video && link(["alerts", video.alert], { review: "all" }, "Open the alert"),
      link(["search"], alike, "More like this"),
      cameras.byId.has(camera) && link(["cameras", camera], { at: start }, "Show on the timeline"),
      button("Close", close),
    ),
  ]);
}

/** "More like this" keeps the filters of `query`. */
export function resultCard(result, query) {
  const { camera, start, end, object, video } = result;
  const length = duration(Math.max(1000, Date.parse(end) - Date.parse(start)));
  const facts = object ? [capital(object), length] : [length];
  const about = h(
    ".about",
    h("strong.clip", nameOf(camera)),
    h("span.hint", [when(start), ...facts].join(" · ")),
  );
  const onclick = () => open(result, query, facts);
  const filmed = video && badge("info", "play", "Video");
  return h("li", h("button.result", { type: "button", onclick }, picture(result), filmed, about));
}
