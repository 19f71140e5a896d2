// Versioned writes: no change is saved over one that its author has not seen.

import { get, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { dialog } from "./dialog.js";
import { button } from "./forms.js";

const STALE = 412;
const MOST_TRIES = 5;

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** Resolves to "theirs", "mine" or, if it is offered, "both". Dismissed, it throws AbortError. */
export function chooseVersion({ theirs, mine, both = false }) {
  return new Promise((resolve, reject) => {
    const side = (title, content) => h("section.stack", h("h3", title), content);
    const element = dialog("Somebody else has changed this", (close) => {
      const choice = (label, value, look) =>
        button(
          label,
          () => {
            resolve(value);
            close();
          },
          { look, autofocus: value === "both" },
        );
      return [
        h("p", "It was changed while you were at it, so yours is not saved yet."),
        h(".versions", side("Theirs", theirs), side("Yours", mine)),
        h(
          ".actions",
          choice("Keep theirs", "theirs"),
          choice("Save mine", "mine"),
          both && choice("Keep both", "both", ".primary"),
        ),
      ];
    });
    element.addEventListener("close", () => reject(new DOMException("Dismissed", "AbortError")));
  });
}

/**
 * What lies at `route`. `now` is how it stood when last heard, with its `version`. `follow` has a
 * function called with it, at once and whenever it is heard.
 */
export function setting(route, now) {
  let queue = Promise.resolve();
  function inTurn(work) {
    const done = queue.then(work);
    queue = done.catch(() => {});
    return done;
  }
  const followers = [];
  function follow(show) {
    followers.push(show);
    show(self.now);
  }
  function hear(fresh) {
    self.now = fresh;
    for (const show of followers) show(fresh);
    return fresh;
  }
  const read = async () => hear(await get(route));

  /** Saves the fields that `edit` makes of the newest version. False if it gave none. */
  const update = (edit) =>
    inTurn(async () => {
      for (let tries = 1; ; tries += 1) {
        const body = await edit(self.now);
        if (!body) return false;
        try {
          hear(await request("PATCH", route, { body, query: { version: self.now.version } }));
          return true;
        } catch (error) {
          if (error.status !== STALE || tries === MOST_TRIES) throw error;
          await read();
        }
      }
    });

  /**
   * Saves `fields`, which the user made from `seen`. If somebody else has changed one of them, the
   * user chooses: `describe` shows a version, and `merge` makes the fields that keep both.
   */
  const replace = (fields, { seen, describe, merge }) =>
    update(async (theirs) => {
      const clashes = (key) => !same(theirs[key], seen[key]) && !same(theirs[key], fields[key]);
      if (!Object.keys(fields).some(clashes)) return fields;
      const choice = await chooseVersion({
        theirs: describe(theirs),
        mine: describe({ ...theirs, ...fields }),
        both: Boolean(merge),
      });
      if (choice === "both") return merge(theirs);
      return choice === "mine" && fields;
    });

  const self = { now, follow, reload: () => inTurn(read), update, replace };
  return self;
}
