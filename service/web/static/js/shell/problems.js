// The banner that shows on every page for as long as the service reports a problem.

import { cameras, nameOf } from "../core/cameras.js";
import { h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { href } from "../core/route.js";
import { session } from "../core/session.js";
import { count, sentence } from "../core/words.js";
import { dialog } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { icon } from "../ui/icons.js";

const ASK_EVERY_MS = 5000;
const PATIENCE_MS = 15_000;

/** Not through core/api.js: it lies outside /api/v1, and its 503 is an answer like its 200. */
async function problemsNow(signal) {
  const reply = await fetch(new URL("readyz", document.baseURI), {
    cache: "no-store",
    signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal]),
  });
  const { ready, problems } = await reply.json();
  return ready || problems.length ? problems : ["it is starting or stopping"];
}

/** To the page that says more of a problem, or on which it can be mended. */
function linkOf(problem) {
  const link = (parts, ...words) => h("a", { href: href(parts) }, words);
  if (session.admin && /receiver|notification/i.test(problem))
    return link(["settings", "notifications"], "See the receivers");
  const named = [...problem.matchAll(/camera ([\w.-]*\w)/g)].map(([, id]) => id);
  const id = named.find((each) => cameras.byId.has(each));
  return id && link(["cameras", id], "See ", h("bdi", nameOf(id)));
}

function summaryOf(problems) {
  const list = () =>
    dialog("Problems of the service", (close) => [
      problems.map((problem) => h("p", sentence(problem), " ", linkOf(problem))),
      h(".actions", button("Close", close)),
    ]);
  const title = h("strong", `The service has ${count(problems.length, "problem")}. `);
  const text = h("p.grow.clip", title, problems.map(sentence).join(" "));
  return [icon("alert"), text, button("Show", list)];
}

export function problemsBanner(signal) {
  const banner = h(".banner.problems", { role: "status" });
  const refill = refiller(banner);
  async function show() {
    // While the server is lost, the last word stands, under the banner that says so.
    const problems = await problemsNow(signal).catch(() => {});
    if (problems) refill(problems, () => problems.length > 0 && summaryOf(problems));
  }
  poll(show, ASK_EVERY_MS, signal);
  return banner;
}
