// Live pictures. Only those in view are fetched, a few at a time, the longest waiting first.

import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { liveStream } from "./stream.js";

// A browser opens six connections to a server, and the rest of the console needs two.
const AT_ONCE = 4;
const EVERY_MS = 1500;
const AFTER_FAILURE_MS = 4000;
const STALE_MS = 10_000;
const MAX_PLAYING = 4;
const PUMP_MS = 125;

async function recognised(id, signal) {
  const live = await get(path`cameras/${id}/live`, {}, { signal });
  const bytes = Uint8Array.from(atob(live.picture.split(",")[1]), (each) => each.charCodeAt(0));
  const bitmap = await createImageBitmap(new Blob([bytes]));
  return { ...live, capturedAt: Date.parse(live.captured_at), bitmap };
}

async function decode(reply) {
  return {
    capturedAt: Date.parse(reply.headers.get("X-Oddframe-Captured-At")),
    stale: reply.headers.get("X-Oddframe-Stale") === "true",
    bitmap: await createImageBitmap(await reply.blob()),
  };
}

/**
 * `add` gives a picture: {canvas, visible, capturedAt, stale, missing}. Its `onChange` is called
 * when it comes into view, and whenever one of these may have changed. `size` is "small", "large",
 * or "recognised": large, and with the `objects` in it. The first few in view that have `plays` set
 * get live video, and have `playing` and `objects` while it comes.
 */
export function livePictures(size, signal) {
  const pictures = new Map();
  const inView = new Set();
  const streams = new Map();
  let fetching = 0;

  async function fetchOne(picture) {
    const { canvas, id } = picture;
    picture.dueAt = Infinity;
    fetching += 1;
    try {
      const { bitmap, capturedAt, stale, objects } = await (size === "recognised"
        ? recognised(id, signal)
        : get(path`cameras/${id}/picture.jpg`, { size, caption: false }, { signal, read: decode }));
      if (!picture.playing) {
        Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
        canvas.getContext("2d").drawImage(bitmap, 0, 0);
        const fetchedAt = Date.now();
        Object.assign(picture, { capturedAt, stale, objects, missing: false, fetchedAt });
      }
      bitmap.close();
    } catch {
      picture.missing = true;
    }
    fetching -= 1;
    picture.dueAt =
      performance.now() + (picture.missing || picture.stale ? AFTER_FAILURE_MS : EVERY_MS);
    picture.onChange();
    pump();
  }

  function stream() {
    const seen = signal.aborted || document.hidden ? [] : [...inView];
    // One that plays goes on when another camera's alert opens.
    const wanted = seen
      .filter(({ plays }) => plays)
      .sort((a, b) => Boolean(b.streamed) - Boolean(a.streamed))
      .slice(0, MAX_PLAYING);
    for (const picture of wanted)
      if (!streams.has(picture)) streams.set(picture, liveStream(picture));
    for (const [picture, follow] of streams) {
      picture.streamed = wanted.includes(picture);
      follow(picture.streamed);
    }
  }

  function pump() {
    stream();
    if (signal.aborted || document.hidden) return;
    for (const picture of inView) {
      if (picture.stale || !(Math.abs(Date.now() - picture.fetchedAt) > STALE_MS)) continue;
      picture.stale = true;
      picture.onChange();
    }
    [...inView]
      .filter(({ dueAt, playing }) => !playing && dueAt <= performance.now())
      .sort((a, b) => a.dueAt - b.dueAt)
      .slice(0, AT_ONCE - fetching)
      .forEach(fetchOne);
  }

  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      const picture = pictures.get(target);
      if (!picture) continue;
      picture.visible = isIntersecting;
      inView[isIntersecting ? "add" : "delete"](picture);
      if (isIntersecting) picture.onChange();
    }
    pump();
  });
  signal.addEventListener("abort", () => sight.disconnect());
  signal.addEventListener("abort", stream);
  poll(pump, PUMP_MS, signal, { whileHidden: true });

  return {
    add(id, frame, onChange) {
      const picture = { id, onChange, canvas: h("canvas", { width: 16, height: 9 }), dueAt: 0 };
      pictures.set(frame, picture);
      sight.observe(frame);
      return picture;
    },
    remove(frame) {
      inView.delete(pictures.get(frame));
      stream();
      streams.delete(pictures.get(frame));
      pictures.delete(frame);
      sight.unobserve(frame);
    },
  };
}
