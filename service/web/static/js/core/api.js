// Requests to the service. Every address is relative to the page, which may lie under a sub-path.

import { session } from "./session.js";
import { hearServerTime } from "./time.js";

const TIMEOUT_MS = 15_000;

/** Fires `refused` when the server does not take the session, or it is somebody else's. */
export const apiEvents = new EventTarget();

export class ApiError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may well succeed later. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A template tag that escapes what is put in: path`cameras/${id}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** Also takes an address from a reply, which does not know of a proxy's sub-path. */
export function urlOf(route, query = {}) {
  const below = route.replace(/^(\/.*?)?\/api\/v1\//, "");
  return new URL(`api/v1/${below}${queryOf(query)}`, document.baseURI).href;
}

async function refusalOf(reply) {
  const { detail } = await reply.json().catch(() => ({}));
  return new ApiError(reply.status, detail ?? `the server answered with status ${reply.status}`);
}

/** The reply's body, as `read` takes it. Throws `ApiError`, or an AbortError from `signal`. */
export async function request(method, route, options = {}) {
  const { query, body, signal, timeoutMs = TIMEOUT_MS, headers, read } = options;
  const signingIn = route === "session" && method !== "DELETE";
  const shown = !signingIn && session.name;
  try {
    const reply = await fetch(urlOf(route, query), {
      method,
      body: body && JSON.stringify(body),
      headers: {
        "X-Oddframe-Console": "1",
        ...(shown && { "X-Oddframe-Name": encodeURIComponent(shown) }),
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), signal].filter(Boolean)),
    });
    hearServerTime(reply.headers.get("Date"));
    if (reply.status === 401 && shown && shown === session.name)
      apiEvents.dispatchEvent(new Event("refused"));
    if (reply.status >= 400) throw await refusalOf(reply);
    return await (read ? read(reply) : reply.status === 204 ? null : reply.json());
  } catch (error) {
    if (error instanceof ApiError || signal?.aborted) throw error;
    throw new ApiError(0, "the server does not answer; check that it runs, and the network");
  }
}

export const get = (route, query, options) => request("GET", route, { query, ...options });
export const post = (route, body, options) => request("POST", route, { body, ...options });
export const put = (route, body) => request("PUT", route, { body });
export const patch = (route, body) => request("PATCH", route, { body });
export const remove = (route) => request("DELETE", route);

/** Every page of a list. */
export async function getAll(route, query, options) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(route, { ...query, cursor }, options);
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}
