// Scores and detectors in a guard's words.

import { capital } from "./words.js";

const DETECTORS = new Map([
  ["scene", "unusual activity"],
  ["events", "violence"],
  ["prompts", "described scenes"],
]);
// From this share of the threshold up, a score is worth a guard's glance.
const NEAR = 0.8;

/** A trained detector has the name that its admin gave it. */
export const detectorInWords = (name) => DETECTORS.get(name) ?? name;
export const detectorTitle = (name) => capital(detectorInWords(name));

export function levelInWords({ score, threshold }) {
  if (score >= threshold) return "above the alert level";
  return score >= NEAR * threshold ? "near the alert level" : "calm";
}

/** By how far the peak went from the threshold to the highest score. It is no probability. */
export function strengthInWords({ peak, threshold }) {
  const share = (peak - threshold) / (1 - threshold);
  if (share >= 0.5) return "far above the alert level";
  return share >= 0.15 ? "well above the alert level" : "just at the alert level";
}
