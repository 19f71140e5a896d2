// An alert's video, or its picture until there is one, with the boxes over it.

import { get, urlOf } from "../core/api.js";
import { clamp, fill, h, refiller, set } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { SECOND } from "../core/time.js";
import { sentence } from "../core/words.js";
import { overlay, rectangles } from "../ui/boxes.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/states.js";
import { tags } from "./tracks.js";

const RETRY_MS = 2000;

/** `onTime` hears the time that the frame on show was seen at, and says if that is the peak. */
export function player(tracks, onTime, signal) {
  const video = h("video", {
    controls: true,
    loop: true,
    playsinline: true,
    "aria-label": "Video of the alert",
  });
  video.muted = true;
  const media = h(".media");
  const boxes = overlay(".boxes", { "aria-hidden": "true" });
  const names = tags();
  const screen = h(".screen", media, boxes.element, names.element);
  const status = h("p.hint", { role: "status" });
  const remedia = refiller(media);
  let startMs;
  let clipUrl;
  let caption;
  let atPeak = true;
  let peakThings = [];
  let frameS = 0;

  /** An alert with no tracks has only the boxes of its peak, which at other moments are dashed. */
  function draw() {
    const follows = video.isConnected && tracks.any();
    const things = follows ? tracks.at(startMs + frameS * SECOND) : peakThings;
    boxes.element.classList.toggle("off-peak", !follows && !atPeak);
    fill(boxes.shares, rectangles(things.map((thing) => thing.box)));
    names.show(things);
  }

  // `currentTime` runs on between a slow camera's frames, and the boxes would run ahead.
  function onFrame(_, { mediaTime }) {
    frameS = mediaTime;
    draw();
    video.requestVideoFrameCallback(onFrame);
  }
  video.requestVideoFrameCallback?.(onFrame);

  // The video's own full screen would leave the boxes behind.
  const onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : screen.requestFullscreen();
  const about = { type: "button", "aria-label": "Full screen", title: "Full screen" };
  const expand = h("button.expand", { ...about, hidden: true, onclick }, icon("expand"));
  if (document.fullscreenEnabled) {
    set(video, { controlslist: "nofullscreen", ondblclick: onclick });
    screen.append(expand);
  }

  // A browser may refuse to start it, and then the controls do.
  const play = () => video.play().catch(() => {});
  set(video, {
    onresize: () => [boxes, names].forEach(({ fit }) => fit(video.videoWidth, video.videoHeight)),
    ontimeupdate() {
      if (!video.requestVideoFrameCallback) frameS = video.currentTime;
      atPeak = onTime(startMs + video.currentTime * SECOND);
      draw();
    },
    onerror: () => signal.aborted || explain(),
  });

  /** A video element does not tell why it was refused, so the server is asked again. */
  async function explain(afterOutage = false) {
    const options = { signal, headers: { Range: "bytes=0-0" }, read: () => {} };
    const refusal = await get(clipUrl, {}, options).catch((error) => error);
    if (!video.error || signal.aborted) return;
    if (afterOutage && !refusal) {
      fill(status, caption);
      video.load();
      return play();
    }
    fill(status, sentence(refusal?.message ?? "the video could not be loaded or played"));
    if (refusal?.passing) setTimeout(explain, RETRY_MS, true);
  }
  // Without this, the browser holds the connection until the element is collected.
  signal.addEventListener("abort", () => set(video, { src: null }).load());

  function playClip(clip) {
    const resumeAtS = startMs === undefined ? 0 : video.currentTime;
    const paused = startMs !== undefined && video.paused;
    startMs = Date.parse(clip.start);
    clipUrl = clip.url;
    video.src = urlOf(clip.url, { v: clip.size_bytes });
    video.currentTime = resumeAtS;
    if (!paused) play();
    return video;
  }

  function still({ snapshot_url: url, revision, kind }) {
    if (!url) return empty(KINDS[kind].symbol, "No picture");
    return h("img", { src: urlOf(url, { v: revision }), alt: "Picture of the alert" });
  }

  const seekS = (seconds) => {
    if (video.duration) video.currentTime = clamp(seconds, 0, video.duration - 0.05);
  };

  return {
    element: h(".player", screen, status),
    show(alert, clip) {
      if (clip?.url) remedia([clip.url, clip.size_bytes], () => playClip(clip));
      else remedia([alert.snapshot_url, alert.revision], () => still(alert));
      set(expand, { hidden: !clip?.url });
      // The picture comes with its boxes drawn in.
      peakThings = clip?.url ? alert.boxes.map((box) => ({ box })) : [];
      draw();
      if (!clip) return;
      const longer = clip.url && !clip.final && "A longer video follows.";
      caption =
        clip.status === "pending"
          ? "The video is on its way…"
          : [sentence(clip.detail), longer].filter(Boolean).join(" ");
      if (!clip.url || !video.error) fill(status, caption);
    },
    toggleBoxes() {
      names.element.toggleAttribute("hidden");
      return boxes.element.toggleAttribute("hidden");
    },
    togglePlay: () => (video.paused ? play() : video.pause()),
    skip: (seconds) => seekS(video.currentTime + seconds),
    seek: (time) => seekS((time - startMs) / SECOND),
  };
}
