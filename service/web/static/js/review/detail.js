// One alert in full.

import { get, path, urlOf } from "../core/api.js";
import { cameras, nameOf } from "../core/cameras.js";
import { fill, h, refiller, set } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { announce, news } from "../core/news.js";
import { poll } from "../core/poll.js";
import { href } from "../core/route.js";
import { detectorInWords, detectorTitle, strengthInWords } from "../core/scores.js";
import { session } from "../core/session.js";
import { KNOWN_ZONE, duration, moment, now } from "../core/time.js";
import { sentence } from "../core/words.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { empty, failure, loading } from "../ui/states.js";
import { answerBadge, answerOf } from "./acknowledge.js";
import { alertCurve } from "./curve.js";
import { isOlder } from "./history.js";
import { ongoingBadge, protectedBadge, reviewBadge, titleOf, whatItSaw } from "./labels.js";
import { player } from "./player.js";
import { alertTracks } from "./tracks.js";
import { verdictPanel } from "./verdict.js";

const REFRESH_MS = 1500;
// The scores just after an alert's end are still to come when it closes.
const SETTLED_AFTER_MS = 12_000;
const UNCHECKED =
  "Unchecked: the object detector was not running, so a false alarm is more likely.";

/** Scores raise an anomaly, and show the hole that a fault has left. */
const hasCurve = ({ kind }) => KINDS[kind].scored || KINDS[kind].fault;

function summary(alert) {
  const { camera, kind, start, end, peak, threshold, detector } = alert;
  const others = alert.detectors.filter((each) => each !== detector);
  const scored = peak !== null && threshold !== null;
  const name = h("bdi", nameOf(camera));
  const facts = [
    kind === "rule" && "Rule",
    cameras.byId.has(camera)
      ? h("a", { href: href(["cameras", camera], { at: start }) }, name)
      : name,
    moment(start),
    end && `lasted ${duration(Date.parse(end) - Date.parse(start))}`,
    alert.objects.length > 0 && `saw ${whatItSaw(alert)}`,
    scored && `${detectorTitle(detector ?? "score")}: ${strengthInWords(alert)}`,
    others.length > 0 && `also flagged: ${others.map(detectorInWords).join(", ")}`,
    scored &&
      session.admin &&
      h(
        "details",
        h("summary", "Figures"),
        `${detector} ${peak.toFixed(2)}, threshold ${threshold.toFixed(2)}`,
      ),
  ];
  const badges = [ongoingBadge, answerBadge, reviewBadge, protectedBadge].map((badge) =>
    badge(alert),
  );
  return [
    h(".heading", h("h2", titleOf(alert)), badges),
    h(
      ".hint.dotted",
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
    alert.reason && h("p.reason", sentence(alert.reason)),
    alert.unchecked && h("p.hint.unchecked", UNCHECKED),
  ];
}

/**
 * `known` is the alert if the queue has it, which is shown while the rest is fetched.
 * A `sudden` one appears under a press that may be repeated, so it takes no verdict at first.
 */
export function alertDetail(id, { known, sudden }, hooks, signal) {
  const head = h("header");
  const rehead = refiller(head);
  const curve = alertCurve((time) => screen.seek(time), signal);
  const tracks = alertTracks(id, signal);
  const onTime = (time) => {
    curve.point(time);
    return curve.nearPeak(time);
  };
  const screen = player(tracks, onTime, signal);
  const verdict = verdictPanel(id, hooks);
  const boxes = button("Boxes", () => (boxes.ariaPressed = !screen.toggleBoxes()), {
    key: "B",
    "aria-pressed": "true",
  });
  const similar = h(
    "a.button",
    { href: href(["search"], { like: id }) },
    icon("search"),
    "Find similar",
    h("kbd", { "aria-hidden": "true" }, "S"),
  );
  const zone = { timezone: KNOWN_ZONE };
  const download = h("a.button", { download: true, hidden: true }, icon("download"), "Video");
  const handover = h(
    "a.button",
    {
      download: true,
      href: urlOf(path`alerts/${id}/handover.zip`, zone),
      title: "One file with the video, the picture, and a page with times, verdicts and checksums",
    },
    icon("download"),
    "Hand over",
  );
  const tools = h(".row.tools", verdict.protect, similar, boxes, download, handover);
  const content = [head, screen.element, verdict.element, curve.element, tools];
  const element = h("article.card.detail", { "aria-label": "Alert" }, loading());
  let alert;
  let clip;
  let settled = false;

  function show(next) {
    if (alert && isOlder(next, alert)) return;
    if (!alert && sudden) verdict.hold();
    if (head.parentNode !== element) fill(element, content);
    alert = next;
    const facts = [alert.revision, alert.review, alert.protected, answerOf(alert)];
    rehead([facts, nameOf(alert.camera)], () => summary(alert));
    curve.element.hidden = !hasCurve(alert);
    screen.show(alert, clip);
    verdict.show(alert);
    set(boxes, { hidden: !(alert.boxes.length || tracks.any()) || !clip?.url });
    set(similar, { hidden: KINDS[alert.kind].fault });
    set(download, { hidden: !clip?.url, href: clip?.url && urlOf(clip.url, zone) });
  }

  let changes = 0;
  const hurry = poll(
    async () => {
      if (settled) return;
      const before = changes;
      try {
        const routes = [path`alerts/${id}`, path`alerts/${id}/clip`];
        const [fresh, video] = await Promise.all(routes.map((route) => get(route, {}, { signal })));
        const tracked = await tracks.fetch(fresh, video);
        clip = video;
        // A verdict that came meanwhile is newer than this reply.
        if (changes === before) announce("judged", fresh);
        else show(alert);
        const whole = (!hasCurve(alert) || (await curve.show(alert))) && clip.final && tracked;
        settled = whole && alert.end && now() - Date.parse(alert.end) > SETTLED_AFTER_MS;
      } catch (error) {
        if (signal.aborted) return;
        if (error.status === undefined) throw error;
        settled = error.status === 404;
        if (settled)
          fill(
            element,
            empty("review", "There is no such alert", "It may have been deleted for its age."),
          );
        else if (!alert) fill(element, failure(error, hurry));
      }
    },
    REFRESH_MS,
    signal,
  );

  function hear({ detail }) {
    if (detail.id !== id) return;
    changes += 1;
    show(detail);
  }
  news.addEventListener("judged", hear, { signal });
  if (known) show(known);

  const keys = {
    ...verdict.keys,
    " ": screen.togglePlay,
    arrowleft: () => screen.skip(-1),
    arrowright: () => screen.skip(1),
    b: () => boxes.click(),
    s: () => similar.hidden || similar.click(),
  };
  const { isWriting } = verdict;
  return { element, isWriting, alert: () => alert, keys: () => (alert ? keys : {}) };
}
