// Finding ONVIF devices, logging in to the chosen ones, and adding their cameras.

import { path, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { latestOnly } from "../core/poll.js";
import { go } from "../core/route.js";
import { count, sentence } from "../core/words.js";
import { VERBATIM, button, field, form, submit } from "../ui/forms.js";
import { card, loading, notice } from "../ui/states.js";
import { proposedCameras } from "./proposed.js";

const ASKING_TIMEOUT_MS = 130_000;
const NONE =
  "No device answered. A search does not cross a router or leave a container, and some cameras " +
  "come with ONVIF switched off. Type their addresses below.";

// Only a press starts a search: a link, a reload or the Back button does not.
let pressed = false;

export function findButton(look = "") {
  async function open() {
    pressed = true;
    go(["find-cameras"]);
  }
  return button("Find cameras", open, { symbol: "search", look });
}

/** None is ticked at first, since a ticked one is sent the login. */
function deviceList(devices) {
  const boxes = devices.map(({ address }) => h("input", { type: "checkbox", value: address }));
  const all = h("input", { type: "checkbox" });
  function onchange({ target }) {
    if (target === all) for (const box of boxes) box.checked = all.checked;
    all.checked = boxes.every((box) => box.checked);
    all.indeterminate = !all.checked && boxes.some((box) => box.checked);
  }
  const rows = devices.map(({ address, name, model, cameras }, n) => {
    const added = cameras > 0 && `${count(cameras, "camera")} already here`;
    return h(
      "li",
      h("label.check", boxes[n], h("bdi", name || model || "A device")),
      h("p.hint", [address, model !== name && model, added].filter(Boolean).join(" · ")),
    );
  });
  const heading = h("label.check", all, `All ${count(devices.length, "device")}`);
  return h(".stack", { onchange }, heading, h("ul.proposed.devices", rows));
}

async function addFound(chosen, settle) {
  for (const camera of chosen) {
    try {
      await post(path`discovery/cameras/${camera.key}`);
      settle(camera, "");
    } catch (error) {
      if (error.passing || error.status === 401) throw error;
      settle(camera, error.message);
    }
  }
}

export function findCamerasPage({ signal }) {
  const devices = h(".stack", { role: "status" });
  const result = h(".stack", { tabindex: -1 });
  const typed = h("input", { placeholder: "192.168.1.20, 192.168.1.21:8000", ...VERBATIM });
  const username = h("input", VERBATIM);
  const password = h("input", { type: "password", autocomplete: "new-password" });
  const fresh = latestOnly(signal);

  async function search() {
    const own = fresh();
    fill(devices, loading("Searching…"));
    try {
      const found = await post("discovery/devices", null, { signal: own });
      fill(
        devices,
        found.devices.length ? deviceList(found.devices) : notice("info", "info", NONE),
        found.more && notice("info", "info", "More answered than are listed. Type the others."),
      );
    } catch (error) {
      if (!own.aborted) fill(devices, notice("bad", "alert", sentence(error.message)));
    }
  }

  async function logIn() {
    // The typed ones first, so that a refusal's "address 2" is the second that was typed.
    const addresses = [
      ...typed.value.split(/[\s,;]+/).filter(Boolean),
      ...[...devices.querySelectorAll("li :checked")].map((box) => box.value),
    ];
    if (!addresses.length)
      throw Object.assign(new Error("tick a device, or type an address"), { status: 422 });
    fill(result, loading("Asking for their cameras…"));
    const body = { addresses, username: username.value.trim(), password: password.value };
    const options = { signal, timeoutMs: ASKING_TIMEOUT_MS };
    const { cameras, failures } = await post("discovery/cameras", body, options).finally(() =>
      fill(result),
    );
    fill(
      result,
      failures.map(({ address, problem }) =>
        notice("bad", "alert", h("strong", address), ` ${problem}.`),
      ),
      cameras.length > 0 &&
        card("Cameras", "Each with its best stream.", proposedCameras(cameras, addFound, signal)),
    );
    result.focus({ preventScroll: true });
    result.scrollIntoView();
  }

  const login = form(
    logIn,
    devices,
    field("Other addresses", typed, "For cameras and recorders that a search does not reach."),
    h(".pair", field("Username", username), field("Password", password)),
    h(
      ".row",
      button("Search the network", search, { symbol: "search" }),
      h(".actions.grow", submit("Log in")),
    ),
  );
  if (pressed) search();
  pressed = false;
  return h(
    ".page.narrow",
    h("h1", "Find cameras"),
    card("Devices", "The login goes only to those that you tick or type.", login),
    result,
  );
}
