// What lies over a picture that is not live, and says why.

import { cameras } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { when } from "../core/time.js";
import { sentence } from "../core/words.js";
import { icon } from "../ui/icons.js";
import { badge } from "../ui/states.js";
import { UNKNOWN, standingOf } from "./standing.js";

const PLAYING = { video: "Live", pictures: "Live pictures", none: "Waiting for video" };

export const presentStanding = (tile) => (cameras.lost ? UNKNOWN : standingOf(tile));

function wordsFor(tile, { capturedAt, stale, missing, playing }) {
  // A camera can go on sending the same frame.
  if (tile.tamper === "frozen" && tile.status === "online" && !cameras.lost)
    return { tone: "bad", symbol: "tamper", text: "Frozen picture" };
  if (playing) return null;
  const standing = presentStanding(tile);
  const last = capturedAt && `Last picture ${when(capturedAt)}`;
  if (cameras.lost) return { ...standing, text: "Not live", detail: last };
  if (standing.veil) return { ...standing, detail: sentence(tile.detail), last };
  if (capturedAt && (stale || tile.picture_stale))
    return { tone: "warn", symbol: "clock", text: "Stale picture", detail: last };
  if (capturedAt) return null;
  return { tone: "quiet", symbol: "camera", text: missing ? "No picture" : "Loading" };
}

export function veil() {
  const [element, mark] = [h(".veil"), h(".playing")];
  const [refill, remark] = [element, mark].map(refiller);
  function show(tile, picture) {
    const words = wordsFor(tile, picture);
    picture.canvas.classList.toggle("old", Boolean(words && picture.capturedAt));
    const text = picture.streamed && !words && PLAYING[picture.playing ?? "none"];
    remark(text, () => text && badge(picture.playing ? "good" : "quiet", "live", text));
    refill(
      words,
      () =>
        words &&
        h(
          `.${words.tone}`,
          icon(words.symbol),
          h("strong", words.text),
          words.detail && h("p", words.detail),
          words.last && h("p", words.last),
        ),
    );
  }
  return { element, mark, show };
}
