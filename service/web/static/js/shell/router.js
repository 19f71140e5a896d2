// Which page an address shows. A page gets a signal that aborts when it is left.

import { addCameraPage } from "../camera/add.js";
import { findCamerasPage } from "../camera/find.js";
import { cameraPage } from "../camera/page.js";
import { fill, h } from "../core/dom.js";
import { latestOnly } from "../core/poll.js";
import { currentRoute, unsaved } from "../core/route.js";
import { session } from "../core/session.js";
import { importPage } from "../importing/page.js";
import { reportsPage } from "../reports/page.js";
import { reviewPage } from "../review/page.js";
import { searchPage } from "../search/page.js";
import { settingsPage } from "../settings/page.js";
import { ask } from "../ui/dialog.js";
import { empty } from "../ui/states.js";
import { wallPage } from "../wall/page.js";

const PAGES = new Map([
  ["", { build: wallPage, section: "" }],
  ["cameras", { build: (route) => (route.id ? cameraPage : wallPage)(route), section: "" }],
  ["add-camera", { build: addCameraPage, section: "", admin: true }],
  ["find-cameras", { build: findCamerasPage, section: "", admin: true }],
  ["import", { build: importPage, section: "", admin: true }],
  ["alerts", { build: reviewPage, section: "alerts" }],
  ["search", { build: searchPage, section: "search" }],
  ["reports", { build: reportsPage, section: "reports" }],
  ["settings", { build: settingsPage, section: "settings", admin: true }],
]);

const home = () => h("a.button", { href: "#/" }, "Go to the cameras");

/** Asks first if the page has unsaved work. */
export function leave(work) {
  const loss = unsaved();
  return loss ? ask("Leave without saving?", h("p", loss), "Leave", work, ".danger") : work();
}

/** `onShown` hears which section of the navigation the page belongs to. */
export function route(main, onShown, signal) {
  const fresh = latestOnly(signal);
  function show() {
    const { parts, query } = currentRoute();
    const page = parts && parts.length <= 2 && PAGES.get(parts[0] ?? "");
    const context = { id: parts?.[1], query, signal: fresh() };
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    if (!page) fill(main, empty("search", "There is no such page", null, home()));
    else if (page.admin && !session.admin)
      fill(main, empty("lock", "This page is for admins", null, home()));
    else fill(main, page.build(context));
    scrollTo(0, 0);
    (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    onShown(page?.section);
  }
  function onhashchange({ oldURL, newURL }) {
    if (!unsaved()) return show();
    // It cannot be cancelled, so the address is put back until the user has answered.
    history.pushState(null, "", oldURL);
    return leave(async () => {
      history.replaceState(null, "", newURL);
      show();
    });
  }
  addEventListener("hashchange", onhashchange, { signal });
  show();
}
