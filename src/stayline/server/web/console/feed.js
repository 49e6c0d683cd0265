// A session's events, each once and in order: those that are stored, then new ones as they come.

import { address, currentKey, pause } from "./api.js";
import { ACTIVE } from "./format.js";

const PAGE = 1_000;
const RETRY_MS = 1_000;
const RESTING_MS = 4_000; // A session that has stopped can start again.
const PULSE_MS = 2_000;
const SILENT_MS = 10_000;

/** Runs until `api.signal` ends it, or the session is gone. `onTrouble` gets an error, or null. */
export async function follow(api, onEvent, onTrouble) {
  let after = 0;
  let active = false;

  function take(event) {
    if (event.type === "pulse" || event.seq <= after) return;
    after = event.seq ?? after;
    if (event.type === "session.status") active = ACTIVE.includes(event.status);
    onEvent(event);
  }

  while (!api.signal.aborted) {
    try {
      // A refused socket never says why, and this does. It also serves where sockets are blocked.
      for (let page = null; !page || page.length === PAGE;) {
        page = await api.ask("events", { query: { after, limit: PAGE } });
        page.forEach(take);
      }
      onTrouble(null);
    } catch (error) {
      if (api.signal.aborted) return;
      onTrouble(error);
      if (error.code === "not_found") return;
      await pause(RETRY_MS);
      continue;
    }
    if (active) await observe(api, after, take);
    await pause(active ? RETRY_MS : RESTING_MS);
  }
}

/** Resolves when the socket has closed, or gone silent. */
function observe({ path, signal }, after, take) {
  return new Promise((resolve) => {
    const url = address(`${path}/socket`);
    url.protocol = url.protocol.replace("http", "ws");
    let socket, silence;
    try {
      socket = new WebSocket(url, ["bearer", currentKey()]);
    } catch {
      return resolve(); // The key has a character that a subprotocol cannot.
    }

    function end() {
      clearTimeout(silence);
      signal.removeEventListener("abort", end);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve();
    }

    const hello = { type: "hello", role: "observer", after, pulse_ms: PULSE_MS };
    silence = setTimeout(end, SILENT_MS);
    signal.addEventListener("abort", end);
    socket.onclose = end;
    socket.onopen = () => socket.send(JSON.stringify(hello));
    socket.onmessage = ({ data }) => {
      clearTimeout(silence);
      silence = setTimeout(end, SILENT_MS);
      if (typeof data === "string") take(JSON.parse(data));
    };
  });
}
