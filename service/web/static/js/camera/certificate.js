// Tells an admin that a camera's certificate has changed, and lets them accept the new one.

import { get, path, post } from "../core/api.js";
import { h, refiller } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { confirmLoss } from "../ui/dialog.js";
import { button } from "../ui/forms.js";
import { notice } from "../ui/states.js";
import { toast } from "../ui/toast.js";

const REFRESH_MS = 2000;

/** Null for a camera without TLS, and for viewers, who are not given its address. */
export function certificateNotice({ id, url }, signal) {
  if (!/^(rtsps|https):/.test(url)) return null;
  const route = path`cameras/${id}/certificate`;
  const element = h("div", { hidden: true });
  const refill = refiller(element);

  function confirm(fingerprint) {
    const text = [
      "Accept it only if the camera was reset, updated or replaced. Whoever has this certificate ",
      "will be sent the camera's login. Its SHA-256 fingerprint is ",
      h("code", fingerprint.replaceAll(":", " ")),
    ];
    confirmLoss("Accept the new certificate?", text, "Accept", async () => {
      show(await post(route, { fingerprint }));
      toast("Certificate accepted");
    });
  }

  function show({ offered }) {
    element.hidden = !offered;
    refill([offered], () => {
      if (!offered) return null;
      return notice(
        "bad",
        "offline",
        h("p", "This camera's certificate has changed. Another device may be answering for it."),
        button("Accept the new certificate", () => confirm(offered)),
      );
    });
  }

  poll(() => get(route, {}, { signal }).then(show, () => {}), REFRESH_MS, signal);
  return element;
}
