// The week that a camera has learned: when it expects people and vehicles, and when they alert.

import { get, path } from "../core/api.js";
import { h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { DAY, MINUTE, duration } from "../core/time.js";
import { card, failure, loading, notice } from "../ui/states.js";

const DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const HOURS = [...Array(24).keys()].map((hour) => String(hour).padStart(2, "0"));
const SHADES = 4;
const ALERTS = { all: "a visit alerts", part: "a visit alerts in part of it", never: "no alert" };
const KEYS = [
  [{ "data-shade": 1 }, "Seldom expected"],
  [{ "data-shade": SHADES }, "Often expected"],
  [{ "data-alerts": "all" }, "Alerts, if armed"],
  [{ "data-alerts": "part" }, "In part of the hour"],
  [{ "data-unknown": true }, "Not known yet: no alert"],
];

function cellOf(day, hour, known) {
  const words = known
    ? `${Math.round(100 * known.chance)}% likely, ${ALERTS[known.alerts]}`
    : "not known yet";
  return h("td.hour", {
    title: `${day} ${hour}:00: ${words}`,
    "data-unknown": !known,
    // By the root, or a cleaner on one night in ten would not show at all.
    "data-shade": known && Math.round(SHADES * Math.sqrt(known.chance)),
    "data-alerts": known?.alerts,
  });
}

function gridOf(title, days) {
  const heads = HOURS.filter((hour) => hour % 3 === 0).map((hour) =>
    h("th", { scope: "col", colspan: 3 }, hour),
  );
  const rows = DAYS.map((day, n) =>
    h(
      "tr",
      h("th", { scope: "row", abbr: day }, day.slice(0, 3)),
      HOURS.map((hour, place) => cellOf(day, hour, days[n][place])),
    ),
  );
  return h(
    "table.week",
    h("caption", title),
    h("thead", h("tr", h("th"), heads)),
    h("tbody", rows),
  );
}

function standingOf({ progress, watched_days: days, people, vehicles }, camera) {
  if (!camera.usual_hours)
    return notice("info", "muted", "The usual hours are off on this camera.");
  const watched = `It has watched for ${duration(days * DAY)}`;
  if (progress < 1) {
    const left = progress ? duration((days / progress - days) * DAY) : "three days";
    const frozen = camera.learning === "frozen" ? " Learning is frozen." : "";
    return [
      h(
        "p",
        h("strong", "Still learning. "),
        `${watched}, and alerts after about ${left} more.${frozen}`,
      ),
      h("progress", { value: progress, "aria-label": "Learning of the usual hours" }),
    ];
  }
  const alerts = [people, vehicles].flat(2).some((hour) => hour && hour.alerts !== "never");
  return h(
    "p",
    `${watched}. `,
    alerts ? "It alerts in the marked hours." : "No hour is quiet enough to alert.",
  );
}

export function weekCard(id, stored, signal) {
  const body = h(".stack", loading());
  const refill = refiller(body);
  const legend = KEYS.map(([look, words]) => h("span.key", h("i.hour", look), words));
  async function show() {
    try {
      const week = await get(path`cameras/${id}/hours`, {}, { signal });
      const zone = stored.now.timezone ?? "the server's zone";
      refill([week, facts], () => [
        standingOf(week, stored.now),
        h(".weeks", gridOf("People", week.people), gridOf("Vehicles", week.vehicles)),
        h(".dotted", legend),
        h("p.hint", `Hours are in ${zone}. Time without video or objects does not count as quiet.`),
      ]);
    } catch (error) {
      if (error.status === undefined) throw error;
      refill(error.message, () => failure(error, hurry));
    }
  }
  const factsOf = (camera) =>
    ["usual_hours", "timezone", "learning", "reset_at", "false_alerts_per_day"]
      .map((key) => camera[key])
      .join();
  let facts = factsOf(stored.now);
  const hurry = poll(show, MINUTE, signal);
  stored.follow((camera) => {
    if (facts !== factsOf(camera)) hurry();
    facts = factsOf(camera);
  });
  return card("Usual hours", "When the camera expects somebody, from what it has seen.", body);
}
