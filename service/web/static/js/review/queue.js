// The list of alerts. One that is judged keeps its place, so nothing moves under the operator.

import { get, path, urlOf } from "../core/api.js";
import { nameOf } from "../core/cameras.js";
import { arrange, fill, h, refiller, set } from "../core/dom.js";
import { KINDS } from "../core/kinds.js";
import { news } from "../core/news.js";
import { poll } from "../core/poll.js";
import { session } from "../core/session.js";
import { MINUTE, when } from "../core/time.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { failure, loading } from "../ui/states.js";
import { answerBadge, answerOf } from "./acknowledge.js";
import { matches } from "./filters.js";
import { isOlder } from "./history.js";
import { ongoingBadge, protectedBadge, reviewBadge, titleOf } from "./labels.js";
import { BOTTOM, TOP, fetchedRanges, orderFor, placeOf } from "./order.js";
import { severalAlerts } from "./several.js";

const PAGE = 50;
const RETRY_MS = 2000;
// A queue that is left open for weeks starts again from its first page.
const MOST_ROWS = 2000;

function rowOf(id, { hrefOf, onPick }, tickBox) {
  const picture = h(".thumb");
  const text = h(".about");
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    onPick(id);
  };
  const link = h("a", { href: hrefOf(id), onclick }, picture, text);
  const [repicture, retext] = [picture, text].map(refiller);
  const row = { element: h("li", tickBox, link), link };
  row.show = (alert) => {
    row.alert = alert;
    const { snapshot_url: url, state, kind, review, camera, start } = alert;
    repicture([url, state], () => [
      icon(KINDS[kind].symbol),
      url && h("img", { loading: "lazy", alt: "", src: urlOf(url, { v: alert.revision }) }),
    ]);
    const facts = [alert.label, state, review, alert.protected, answerOf(alert)];
    retext([facts, nameOf(camera), when(start)], () => [
      h(".row", h("strong.clip.grow", titleOf(alert)), protectedBadge(alert)),
      h(".hint.where", h("bdi.clip", nameOf(camera)), h("time", when(start))),
      h(
        ".row",
        ongoingBadge(alert),
        answerBadge(alert),
        review !== "pending" && reviewBadge(alert),
      ),
    ]);
  };
  return row;
}

/** `hooks` are hrefOf(id), onPick(id), onChange(alerts) and whenEmpty(). */
export function alertQueue(filters, hooks, signal) {
  const list = h("ul", { "aria-label": "Alerts" });
  const foot = h(".foot", loading());
  const rows = new Map();
  let fetched = fetchedRanges();
  let alerts = [];
  let loaded = false;
  let stale = true;
  let selected;
  let order;

  const several = severalAlerts(() =>
    alerts.filter((alert) => matches(alert, filters)).map(({ id }) => id),
  );
  const place = (alert) => placeOf(alert, order);
  const learnOrder = async () => (order ??= await orderFor(filters.camera, signal));

  const isNews = ({ id, revision }) => !rows.has(id) || rows.get(id).alert.revision < revision;

  /** How far the list is whole from a place. `by` is 1 for older, and -1 for newer. */
  const edge = (from, by) => fetched.around(from)?.[by > 0 ? "low" : "high"] ?? from;
  const end = (by) => (by > 0 ? BOTTOM : TOP);

  function keep(alert) {
    if (!rows.has(alert.id)) {
      const label = `Tick ${titleOf(alert)}, ${when(alert.start)}`;
      const tickBox = session.may_review && several.boxFor(alert.id, label);
      rows.set(alert.id, rowOf(alert.id, hooks, tickBox));
    }
    const row = rows.get(alert.id);
    if (row.alert && isOlder(alert, row.alert)) return;
    if (row.alert?.review !== alert.review) several.untick(alert.id);
    row.show(alert);
  }

  function gapBelow(row, next) {
    if (!next || edge(row.place, 1) <= next.place) return [];
    const load = () => fetchPage(edge(row.place, 1), 1);
    return (row.gap ??= h("li.foot", button("Load the alerts between", load)));
  }

  function render() {
    for (const row of rows.values()) row.place = place(row.alert);
    const ordered = [...rows.values()].sort((a, b) => (a.place < b.place ? 1 : -1));
    alerts = ordered.map((row) => row.alert);
    arrange(
      list,
      ordered.flatMap((row, n) => [row.element].concat(gapBelow(row, ordered[n + 1]))),
    );
    for (const [id, row] of rows) set(row.link, { "aria-current": id === selected && "true" });
    several.show();
    if (!loaded) return;
    fill(foot, oldestEdge() !== BOTTOM ? older : !rows.size && hooks.whenEmpty());
    hooks.onChange(alerts);
  }

  async function fetchPage(from, by) {
    const top = from === TOP;
    const query = {
      by: await learnOrder(),
      cursor: top ? null : from,
      order: by > 0 ? "newest" : "oldest",
      limit: PAGE,
    };
    const { items, next } = await get("alerts", { ...filters, ...query }, { signal });
    // More than a page of new alerts may have been missed.
    const newest = top && fetched.around(TOP);
    if (newest) newest.high = alerts[0] ? place(alerts[0]) : BOTTOM;
    fetched.add(from, next ? place(items.at(-1)) : end(by));
    loaded ||= top;
    // A verdict given while this page was on its way is newer than it.
    items.filter(isNews).forEach(keep);
    render();
  }

  const hurry = poll(
    async () => {
      if (!stale) return;
      stale = false;
      await fetchPage(TOP, 1).catch((error) => {
        stale = true;
        if (!signal.aborted && !loaded) fill(foot, failure(error, hurry));
      });
    },
    RETRY_MS,
    signal,
  );
  function refresh() {
    stale = true;
    hurry();
  }

  const oldestEdge = () => edge(alerts.length ? place(alerts.at(-1)) : TOP, 1);
  const older = button("Load older alerts", () => fetchPage(oldestEdge(), 1));

  function hear({ type, detail: alert }) {
    const inView = !loaded || alert.id === selected || fetched.around(place(alert));
    // The log's copy of a revision can be older than a verdict on it.
    const known = rows.has(alert.id);
    if (known ? type === "logged" && !isNews(alert) : !(inView && matches(alert, filters))) return;
    keep(alert);
    if (rows.size > MOST_ROWS) {
      rows.clear();
      several.clear();
      fetched = fetchedRanges();
      loaded = false;
      refresh();
    } else render();
  }

  for (const type of ["logged", "judged"]) news.addEventListener(type, hear, { signal });
  news.addEventListener("resumed", refresh, { signal });
  // After midnight, times need their date.
  poll(() => rows.forEach((row) => row.show(row.alert)), MINUTE, signal);

  /** The selected alert may be outside the filters, or deleted. */
  async function selectedPlace() {
    await learnOrder();
    if (!selected) return TOP;
    try {
      return place(rows.get(selected)?.alert ?? (await get(path`alerts/${selected}`)));
    } catch (error) {
      if (error.status === 404) return TOP;
      throw error;
    }
  }

  return {
    element: h(".queue", session.may_review && several.element, list, foot),
    several,
    find: (id) => rows.get(id)?.alert,
    mark(id) {
      const focused = list.contains(document.activeElement);
      selected = id;
      render();
      rows.get(id)?.element.scrollIntoView({ block: "nearest" });
      if (focused) rows.get(id)?.link.focus();
    },
    /** The nearest alert from the selected one, `by` 1 or -1, that is `wanted`. */
    async neighbour(by, wanted = () => true) {
      const from = await selectedPlace();
      const within = (each, last) =>
        by > 0 ? last <= each && each < from : from < each && each <= last;
      const beyond = (alert) => within(place(alert), edge(from, by));
      const look = () =>
        alerts.filter((alert) => beyond(alert) && wanted(alert)).at(by > 0 ? 0 : -1);
      if (!look() && edge(from, by) !== end(by)) await fetchPage(edge(from, by), by);
      return look();
    },
  };
}
