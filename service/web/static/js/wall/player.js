// Plays fragments of an MP4 as they come, and stays just behind the newest.

import { h } from "../core/dom.js";

// An iPhone has only the managed kind.
const Source = window.ManagedMediaSource ?? window.MediaSource;

// Playing trails the newest frame by the longest recent wait for one, and this.
const SPARE_S = 0.15;
const HURRY_OVER_S = 0.15;
const JUMP_OVER_S = 0.7;
const WAITS_KEPT = 80;
// A longer wait was a break, and is no reason to stay behind.
const LONGEST_WAIT_S = 1.1;
const KEPT_S = 90;

export const canPlay = (codec) => Boolean(Source?.isTypeSupported(`video/mp4; codecs="${codec}"`));

/** `onFrame` gets the video at each new frame. It lies under `canvas`, as a hidden one may pause. */
export function player(codec, canvas, onFrame, onError) {
  const video = h("video", { playsinline: true, "aria-hidden": "true", tabindex: -1 });
  const source = new Source();
  const url = URL.createObjectURL(source);
  const [waiting, waits] = [[], []];
  let buffer, cameAt, stopped;
  const fail = () => stopped || onError();

  function keepUp() {
    const { buffered } = buffer;
    if (!buffered.length || video.seeking) return;
    const [start, end] = [buffered.start(buffered.length - 1), buffered.end(buffered.length - 1)];
    const place = end - SPARE_S - Math.max(0, ...waits.filter((wait) => wait < LONGEST_WAIT_S));
    const late = place - video.currentTime;
    if (late > JUMP_OVER_S || video.currentTime < start) video.currentTime = Math.max(start, place);
    else if (late > HURRY_OVER_S) video.playbackRate = 1.25;
    else if (late <= 0) video.playbackRate = 1;
    // A phone that saves power refuses to play without a press.
    if (video.paused) video.play().catch((error) => error.name === "AbortError" || fail());
    if (video.currentTime - buffered.start(0) > 2 * KEPT_S) buffer.remove(0, end - KEPT_S);
  }

  function feed() {
    if (stopped || !buffer || buffer.updating) return;
    try {
      if (waiting.length) buffer.appendBuffer(waiting.shift());
      else keepUp();
    } catch {
      fail();
    }
  }

  function open() {
    if (stopped) return;
    buffer = source.addSourceBuffer(`video/mp4; codecs="${codec}"`);
    // With no end, a browser shows each frame without waiting for later ones.
    source.duration = Infinity;
    buffer.onupdateend = feed;
    feed();
  }

  function frame() {
    if (stopped) return;
    onFrame(video);
    video.requestVideoFrameCallback(frame);
  }

  source.addEventListener("sourceopen", open, { once: true });
  Object.assign(video, { muted: true, disableRemotePlayback: true, onerror: fail, src: url });
  video.requestVideoFrameCallback(frame);
  canvas.before(video);

  return {
    add(data) {
      if (cameAt) waits.push((performance.now() - cameAt) / 1000);
      waits.splice(0, waits.length - WAITS_KEPT);
      cameAt = performance.now();
      waiting.push(data);
      feed();
    },
    stop() {
      stopped = true;
      video.remove();
      video.removeAttribute("src");
      video.load();
      URL.revokeObjectURL(url);
    },
  };
}
