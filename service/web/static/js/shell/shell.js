// What surrounds every page: the navigation, and the banners that must never be missed.

import { get } from "../core/api.js";
import { followArming } from "../core/arming.js";
import { cameras, followCameras } from "../core/cameras.js";
import { fill, h, refiller, set } from "../core/dom.js";
import { followNews, news } from "../core/news.js";
import { poll } from "../core/poll.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { when } from "../core/time.js";
import { count, sentence } from "../core/words.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { loading } from "../ui/states.js";
import { standingOf } from "../wall/standing.js";
import { alarm } from "./alarm.js";
import { armingButton, entryBanner } from "./arming.js";
import { askMute, muteBanner } from "./mute.js";
import { problemsBanner } from "./problems.js";
import { leave, route } from "./router.js";
import { brand } from "./sign_in.js";

const SECTIONS = [
  ["", "Cameras", "wall"],
  ["alerts", "Review", "review"],
  ["search", "Search", "search"],
  ["reports", "Reports", "learn"],
  ["settings", "Settings", "settings"],
];
const MOST_COUNTED = 99;

function pendingTally(signal) {
  const tally = h("span.tally", { title: "Alerts to review" });
  let changed = true;
  for (const type of ["logged", "judged", "resumed"])
    news.addEventListener(type, () => (changed = true), { signal });
  async function recount() {
    if (!changed) return;
    changed = false;
    const page = await get("alerts", { review: "pending", limit: MOST_COUNTED }, { signal }).catch(
      () => {},
    );
    if (page) fill(tally, page.items.length > 0 && `${page.items.length}${page.next ? "+" : ""}`);
    else changed = true;
  }
  poll(recount, 1000, signal);
  return tally;
}

function lostBanner(signal) {
  const banner = h(".banner.lost", { role: "alert" });
  const refill = refiller(banner);
  function show() {
    const { lost, heardAt } = cameras;
    const since = heardAt ? ` since ${when(heardAt)}` : "";
    const words = () => [
      h("strong", `No contact with the server${since}. Nothing here is live. `),
      h("span.cause", sentence(lost)),
    ];
    refill([lost], () => lost && [icon("unplugged"), h("p", words())]);
    document.body.classList.toggle("blind", Boolean(lost));
  }
  cameras.addEventListener("change", show, { signal });
  signal.addEventListener("abort", () => document.body.classList.remove("blind"));
  return banner;
}

const alertingCameras = () =>
  [...cameras.byId.values()].filter((tile) => standingOf(tile).group === "alerting");

/** The top of the wall is out of sight on other pages, and once it is scrolled. */
function alertingTally(signal) {
  const tally = h("span.tally", { title: "Cameras alerting" });
  function recount() {
    const { length } = alertingCameras();
    fill(tally, length > 0 && !cameras.lost && [icon("alert"), String(length)]);
  }
  cameras.addEventListener("change", recount, { signal });
  return tally;
}

const TALLIES = { "": alertingTally, alerts: pendingTally };

/** For a console in a tab behind others. */
function titleOf(section) {
  const alerting = alertingCameras();
  const urgent = cameras.lost
    ? "No contact"
    : alerting.length && `${count(alerting.length, "camera")} alerting`;
  const page = SECTIONS.find(([id]) => id === section)?.[1];
  return [urgent && `⚠ ${urgent}`, page, "oddframe"].filter(Boolean).join(" · ");
}

export function shell(signOut, signal) {
  followArming(signal);
  const main = h("main", { tabindex: -1 }, loading());
  const links = SECTIONS.filter(([id]) => id !== "settings" || session.admin).map(
    ([id, title, symbol]) =>
      h("a", { href: href([id]) }, icon(symbol), title, TALLIES[id]?.(signal)),
  );
  const sound = alarm(signal);
  const mute = { symbol: "muted", look: ".plain.slim", "aria-label": "Mute" };
  const bar = h(
    ".bar",
    brand("a", { href: "#/" }),
    h("nav", { "aria-label": "Main" }, links),
    h("span.grow"),
    armingButton(signal),
    sound.toggle,
    session.may_review && button("Mute", () => askMute(), mute),
    h("bdi.who.hint.clip", { title: `Signed in as ${session.role}` }, session.name),
    button("Sign out", () => leave(signOut), { symbol: "leave", look: ".plain", bare: true }),
  );

  let section;
  const retitle = () => (document.title = titleOf(section));
  function onShown(shown) {
    section = shown;
    for (const link of links)
      set(link, { "aria-current": shown !== undefined && link.hash === href([shown]) && "page" });
    retitle();
  }
  // Pages name the cameras and offer them, so they wait for the first word of them.
  const firstWord = new AbortController();
  function begin() {
    if (!cameras.heardAt) return;
    firstWord.abort();
    route(main, onShown, signal);
  }
  cameras.addEventListener("change", begin, {
    signal: AbortSignal.any([signal, firstWord.signal]),
  });
  cameras.addEventListener("change", retitle, { signal });
  followCameras(signal);
  followNews(signal);
  const banners = [lostBanner, entryBanner, problemsBanner, muteBanner].map((each) => each(signal));
  return [h("header.top", bar, sound.banners, banners), main];
}
