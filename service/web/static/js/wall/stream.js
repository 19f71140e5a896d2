// A camera's live video, drawn on its picture's canvas. Where none comes, the picture is polled.

import { path, urlOf } from "../core/api.js";
import { now } from "../core/time.js";
import { movingThings } from "./motion.js";
import { canPlay, player } from "./player.js";

// Video that has stood still for so long, or has fallen so far behind, is not live.
const STALL_MS = 3000;
// The server sends nothing for a camera that is down, and a dead connection looks the same.
const SILENT_MS = 20_000;
// Video that comes for so long, and shows no frame, has not reached the screen.
const UNPLAYED_MS = 8000;
const RETRY_MS = 2000;
const FAILURES = 3;
const FORGIVEN_MS = 60_000;
const MAX_WIDTH = 1920;
const NEWLINE = 10;

function parse(buffer) {
  const bytes = new Uint8Array(buffer);
  const end = bytes.indexOf(NEWLINE);
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bytes.subarray(end + 1)];
}

/**
 * Sets `picture.playing` to "video" or "pictures" while frames come, and otherwise to null.
 * Call `follow` a few times a second, with whether somebody looks.
 */
export function liveStream(picture) {
  const { canvas, id } = picture;
  const things = movingThings();
  let socket, playback, startedAt, quickest, decoding;
  let [drawnAt, heardAt, retryAt, failedAt, failures] = [0, 0, 0, 0, 0];
  let unplayable = !canPlay("avc1.42001e") || !HTMLVideoElement.prototype.requestVideoFrameCallback;

  function draw(image, [width, height], playing) {
    const scale = Math.min(1, MAX_WIDTH / width);
    const size = { width: Math.round(width * scale), height: Math.round(height * scale) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    canvas.getContext("2d").drawImage(image, 0, 0, size.width, size.height);
    drawnAt = performance.now();
    const times = { capturedAt: now(), fetchedAt: Date.now() };
    Object.assign(picture, times, { playing, stale: false, missing: false });
  }

  function stopPlayback() {
    playback?.stop();
    playback = null;
  }

  function close() {
    if (socket) Object.assign(socket, { onmessage: null, onclose: null }).close();
    socket = null;
    stopPlayback();
  }

  /** A new connection begins at the latest keyframe. After a few, it asks for pictures. */
  function fail() {
    failures = performance.now() - failedAt > FORGIVEN_MS ? 1 : failures + 1;
    failedAt = performance.now();
    unplayable ||= failures >= FAILURES;
    close();
  }

  function start({ codec, size }) {
    stopPlayback();
    unplayable ||= !canPlay(codec);
    if (unplayable) return close();
    startedAt = performance.now();
    playback = player(codec, canvas, (video) => draw(video, size, "video"), fail);
  }

  async function showPicture(jpeg) {
    stopPlayback();
    if (decoding) return;
    decoding = true;
    const bitmap = await createImageBitmap(new Blob([jpeg])).catch(() => null);
    decoding = false;
    if (bitmap && socket) draw(bitmap, [bitmap.width, bitmap.height], "pictures");
    bitmap?.close();
  }

  function hear({ data: message }) {
    const [header, data] = parse(message);
    if (header.kind === "things") return things.hear(header);
    if (performance.now() - heardAt > STALL_MS) startedAt = performance.now();
    heardAt = performance.now();
    // The two clocks differ, so a part's way is compared with the quickest so far.
    const way = heardAt - 1000 * header.at_s;
    quickest = Math.min(quickest + 0.01, way);
    if (way - quickest > STALL_MS) return fail();
    if (header.kind === "picture") return showPicture(data);
    if (header.kind === "start") start(header);
    playback?.add(data);
    if (playback && heardAt - Math.max(drawnAt, startedAt) > UNPLAYED_MS) fail();
  }

  function connect() {
    const url = urlOf(path`ws/cameras/${id}/live`, { pictures: unplayable });
    socket = new WebSocket(url.replace(/^http/, "ws"));
    Object.assign(socket, { binaryType: "arraybuffer", onmessage: hear, onclose: close });
    [quickest, heardAt, retryAt] = [Infinity, performance.now(), performance.now() + RETRY_MS];
  }

  return function follow(wanted) {
    const at = performance.now();
    if (socket && (!wanted || at - heardAt > SILENT_MS)) close();
    if (wanted && !socket && at >= retryAt) connect();
    if (!picture.playing) return;
    picture.objects = things.now();
    if (!wanted || at - drawnAt > STALL_MS) picture.playing = null;
    picture.onChange();
  };
}
