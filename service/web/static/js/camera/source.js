// The fields that say where a camera is, and the test of them.

import { post } from "../core/api.js";
import { fill, h, set } from "../core/dom.js";
import { latestOnly } from "../core/poll.js";
import { sentence } from "../core/words.js";
import { VERBATIM, button, field } from "../ui/forms.js";
import { loading, notice } from "../ui/states.js";

const PROBE_TIMEOUT_MS = 120_000;

function verdictOf({ ok, problem, notes, codec, width, height, fps, picture }) {
  const stream = [`${width}×${height}`, codec, fps && `${Number(fps.toFixed(1))} fps`]
    .filter(Boolean)
    .join(", ");
  return [
    ok
      ? notice("good", "check", h("strong", "The camera works. "), stream)
      : notice("bad", "alert", h("strong", "The test failed. "), sentence(problem)),
    notes.map((text) => notice("info", "info", sentence(text))),
    picture && h(".screen", h("img", { src: picture, alt: "What the camera sees" })),
  ];
}

/** The test of a `saved` camera uses its stored login, as saving would. */
export function sourceFields(signal, saved) {
  const url = h("input", {
    required: true,
    placeholder: "rtsp://192.168.1.20/stream2",
    inputmode: "url",
    value: saved?.url,
    ...VERBATIM,
  });
  const username = h("input", VERBATIM);
  const password = h("input", { type: "password", autocomplete: "new-password" });
  const result = h(".stack.probe", { role: "status" });
  const fresh = latestOnly(signal);

  const values = () => ({
    url: url.value.trim(),
    ...(username.value && { username: username.value }),
    ...(password.value && { password: password.value }),
  });

  async function test() {
    if (!url.reportValidity()) return;
    const own = fresh();
    fill(result, loading("Connecting. This can take over a minute."));
    const body = { ...values(), camera: saved?.id };
    const reply = await post("probe", body, { signal: own, timeoutMs: PROBE_TIMEOUT_MS }).catch(
      (error) => ({ problem: error.message, notes: [] }),
    );
    if (!own.aborted) fill(result, verdictOf(reply));
  }

  // A result speaks only for what was tested.
  const oninput = () => {
    fresh();
    fill(result);
  };
  for (const input of [url, username, password]) set(input, { oninput });

  const hint = [
    "RTSP or HTTP, best the sub-stream at about 640×360. ",
    h("code", "demo:"),
    " is a generated camera.",
  ];
  return {
    fields: [
      field("Address", url, hint),
      h(".pair", field("Username", username), field("Password", password)),
      result,
    ],
    test: button("Test the connection", test, { symbol: "live" }),
    values,
  };
}
