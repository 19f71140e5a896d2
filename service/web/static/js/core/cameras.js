// How every camera stands. Asking for it is also how the console knows that it has a server.

import { get } from "./api.js";
import { poll } from "./poll.js";
import { now } from "./time.js";

const ASK_EVERY_MS = 2000;
const PATIENCE_MS = 5000;
const ALPHABET = new Intl.Collator(undefined, { numeric: true });

/**
 * Fires `change`. `lost` is why the last word may no longer be true. It came at `heardAt` by the
 * server's clock, and at `heardHereAt` by the browser's. `removed` has the names of those that are
 * gone, by id.
 */
export const cameras = Object.assign(new EventTarget(), {
  byId: new Map(),
  removed: new Map(),
  heardAt: null,
  lost: null,
});

export const nameOf = (id) =>
  cameras.removed.has(id)
    ? `${cameras.removed.get(id)} (removed)`
    : cameras.byId.get(id)?.name || id;

export const byName = (a, b) => ALPHABET.compare(nameOf(a), nameOf(b)) || ALPHABET.compare(a, b);

/** For a select. `also` are ids to offer even if their cameras are gone. */
export function cameraChoices(...also) {
  const ids = new Set([...cameras.byId.keys(), ...also].filter(Boolean));
  return [["", "All cameras"], ...[...ids].sort(byName).map((id) => [id, nameOf(id)])];
}

/** For a filter of what has happened, which outlives its camera. */
export const historyChoices = (chosen) => cameraChoices(chosen, ...cameras.removed.keys());

function tell(facts) {
  Object.assign(cameras, facts).dispatchEvent(new Event("change"));
}

let asked = 0;
let answered = 0;

export async function refreshCameras(signal) {
  const turn = ++asked;
  const facts = await get("wall", {}, { signal, timeoutMs: PATIENCE_MS }).then(
    ({ items, removed: names, trace_step_s: stepS, arming }) => {
      const byId = new Map(items.map((tile) => [tile.id, tile]));
      const removed = new Map(Object.entries(names));
      const heard = { heardAt: now(), heardHereAt: Date.now(), lost: null };
      return { byId, removed, stepS, arming, ...heard };
    },
    (error) => ({ lost: error.message }),
  );
  if (signal?.aborted || turn < answered) return;
  answered = turn;
  tell(facts);
}

export function followCameras(signal) {
  Object.assign(cameras, { byId: new Map(), removed: new Map(), heardAt: null, lost: null });
  poll(() => refreshCameras(signal), ASK_EVERY_MS, signal, { whileHidden: true });
  // A computer that wakes from sleep shows an old wall, though no request has failed.
  const overdue = () =>
    cameras.heardAt && Date.now() - cameras.heardHereAt > ASK_EVERY_MS + PATIENCE_MS;
  poll(() => !cameras.lost && overdue() && tell({ lost: "its answer is overdue" }), 1000, signal);
}
