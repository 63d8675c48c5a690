// Keeps a view up to date, or says that it is not.

import { fill } from "./dom.js";

/** A server that is paused gives no error, only silence. */
const SILENCE = 5000;

/** Calls `step` until it returns false or the view is left. A slow step is repeated less often. */
export async function keepFresh(signal, millis, step) {
  const notice = document.getElementById("notice");
  let fresh = new Date();
  const warn = (cause) => {
    if (!signal.aborted) fill(notice, `Not up to date since ${fresh.toISOString().slice(11, 19)} UTC: ${cause}`).hidden = false;
  };
  for (let pause = millis; ; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (signal.aborted) return;
    if (document.hidden) continue;
    const [began, silence] = [performance.now(), setTimeout(warn, SILENCE, "waiting for skep ui to answer.")];
    try {
      const more = await step();
      if (signal.aborted) return;
      [notice.hidden, fresh] = [true, new Date()];
      if (more === false) return;
    } catch (error) {
      warn(error.message);
    } finally {
      clearTimeout(silence);
    }
    pause = Math.max(millis, 4 * Math.min(performance.now() - began, SILENCE));
  }
}
