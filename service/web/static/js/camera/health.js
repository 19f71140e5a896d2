// How a camera's stream and detectors stand, and freezing or resetting what it has learned.

import { path, post } from "../core/api.js";
import { h, refiller } from "../core/dom.js";
import { detectorTitle, levelInWords } from "../core/scores.js";
import { session } from "../core/session.js";
import { sentence } from "../core/words.js";
import { confirmLoss } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { badge, card } from "../ui/states.js";
import { toast } from "../ui/toast.js";

const STAGES = {
  running: ["good", "check", "Running"],
  learning: ["info", "learn", "Learning"],
  loading: ["quiet", "clock", "Loading"],
  unavailable: ["bad", "alert", "Unavailable"],
  idle: ["quiet", "offline", "Not scoring"],
};

const ORIGINS = { config: "The config file", replay: "A replay of recordings" };

/** A detector that is ready has nothing to do until the camera's video arrives. */
const stageOf = (report, { status }) =>
  !["online", "degraded"].includes(status) && ["running", "learning"].includes(report.status)
    ? { ...report, status: "idle" }
    : report;

function detectorRow({ name, status, progress, detail, shadow }, scores) {
  const latest = scores.find((each) => each.detector === name && each.shadow === shadow);
  const figures = latest && `${name} ${latest.score.toFixed(2)} of ${latest.threshold.toFixed(2)}`;
  return h(
    "li",
    h(
      ".row",
      h("strong.grow", detectorTitle(name), shadow && " (shadow)"),
      h("span.hint", { title: session.admin && figures }, latest && levelInWords(latest)),
      badge(...STAGES[status]),
    ),
    status === "learning" &&
      h("progress", { value: progress, "aria-label": `Learning of ${name}` }),
    detail && h("p.hint", sentence(detail)),
  );
}

function factsOf({ id, origin, node, url, width, height, codec, learning }) {
  const facts = [
    ["Id", id],
    ["Source", url],
    ["Set up in", ORIGINS[origin]],
    ["Node", node],
    ["Video", width && `${width}×${height}, ${codec}`],
    ["Learning", learning && (learning === "frozen" ? "Frozen" : "On")],
  ];
  return facts.map(([term, value]) => value && [h("dt", term), h("dd", value)]);
}

export function healthCard(id, stored) {
  const [detectors, facts, controls] = [h("ul.detectors"), h("dl.facts"), h(".row")];
  const [redetectors, refacts] = [detectors, facts].map(refiller);
  let frozen;

  const freeze = button("Freeze learning", async () => {
    const learning = frozen ? "on" : "frozen";
    await stored.update(() => ({ learning }));
  });
  const reset = () =>
    confirmLoss(
      "Reset learning?",
      "The camera forgets what is usual in its view, its usual hours, its thresholds and its " +
        "tamper reference, and learns them afresh.",
      "Reset",
      async () => {
        await post(path`cameras/${id}/reset`);
        await stored.reload();
        toast("The camera is learning afresh");
      },
    );
  if (session.admin) controls.append(freeze, button("Reset learning", reset));

  function show(camera) {
    const reports = camera.detector_reports.map((report) => stageOf(report, camera));
    const scores = camera.latest_scores;
    frozen = camera.learning === "frozen";
    freeze.firstChild.textContent = frozen ? "Resume learning" : "Freeze learning";
    redetectors([reports, scores], () =>
      reports.length
        ? reports.map((each) => detectorRow(each, scores))
        : h("li.hint", "No detector reports on this camera."),
    );
    refacts([camera.url, camera.width, camera.height, camera.codec, frozen], () => factsOf(camera));
  }
  stored.follow(show);
  return card("Health", null, detectors, facts, controls);
}
