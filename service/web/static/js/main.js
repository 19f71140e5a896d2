// Shows the sign-in page or the console, whichever the session calls for.

import { apiEvents, get, remove } from "./core/api.js";
import { fill, h } from "./core/dom.js";
import { latestOnly } from "./core/poll.js";
import { session } from "./core/session.js";
import { shell } from "./shell/shell.js";
import { signInPage } from "./shell/sign_in.js";
import { failure } from "./ui/states.js";
import { toast } from "./ui/toast.js";

const ENDED = "The session has ended, so no cameras or alerts are shown. Sign in again.";

const app = document.getElementById("app");
const fresh = latestOnly(new AbortController().signal);
// Tabs share the cookie, so each tells the others when it signs in or out.
const otherTabs = new BroadcastChannel("oddframe-session");

function showSignIn(reason) {
  const signal = fresh();
  session.name = null;
  document.title = reason ? "Signed out · oddframe" : "Sign in · oddframe";
  otherTabs.addEventListener("message", () => start(reason), { signal });
  const signedIn = (who) => {
    otherTabs.postMessage("in");
    showConsole(who);
  };
  fill(app, signInPage(reason, signedIn));
}

function showConsole(who) {
  const signal = fresh();
  if (session.name && session.name !== who.name)
    toast(`This tab is now signed in as ${who.name}, not ${session.name}`, { failed: true });
  Object.assign(session, who);
  apiEvents.addEventListener("refused", () => start(ENDED), { signal });
  // If the name has changed, this is refused like any other request.
  otherTabs.addEventListener("message", () => get("wall").catch(() => {}), { signal });
  async function signOut() {
    await remove("session");
    otherTabs.postMessage("out");
    showSignIn();
  }
  fill(app, shell(signOut, signal));
}

/** `reason` is shown if nobody is signed in. */
async function start(reason) {
  const signal = fresh();
  try {
    showConsole(await get("session", {}, { signal }));
  } catch (error) {
    if (signal.aborted) return;
    const again = () => start(reason);
    if (error.status === 401) showSignIn(reason);
    else fill(app, h("main", failure(error, again)));
  }
}

start();
