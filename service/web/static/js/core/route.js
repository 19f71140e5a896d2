// Addresses within the console, such as #/alerts/ID?review=real.

import { queryOf } from "./api.js";

export const href = (parts, query = {}) =>
  `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}${queryOf(query)}`;

/** `parts` is null if the address cannot be read. */
export function currentRoute() {
  const [place, ...rest] = location.hash.slice(1).split("?");
  const query = Object.fromEntries(new URLSearchParams(rest.join("?")));
  try {
    return { parts: place.split("/").filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { parts: null, query };
  }
}

export function go(parts, query) {
  location.hash = href(parts, query);
}

const guards = new Set();

/** Until `signal` aborts, leaving asks first if `loss` gives a sentence on what is unsaved. */
export function guardLeaving(loss, signal) {
  guards.add(loss);
  signal.addEventListener("abort", () => guards.delete(loss));
  addEventListener("beforeunload", (event) => loss() && event.preventDefault(), { signal });
}

export const unsaved = () => [...guards].map((loss) => loss()).find(Boolean);

/** Changes the address without building the page again. */
export const note = (parts, query) => history.replaceState(null, "", href(parts, query));
