// A shell in the workspace, over the pty operations.

import { currentKey, pause } from "./api.js";
import { button, empty, fill, h, problemBox } from "./dom.js";

const WAIT_S = 20;
const RETRY_MS = 1_000;
const SEND_CHARACTERS = 16_384;
const PASSING = ["unreachable", "unavailable", "overloaded", "wrong_state", "rate_limited"];

export function terminalPane({ api }) {
  const problem = problemBox();
  const stage = h("div.framed");
  const opener = button("Open a terminal", () => problem.attempt(run), {
    className: "primary",
    disabled: true,
  });
  const closer = button("Close", () => problem.attempt(close), { hidden: true });
  const note = h("p.hint", { role: "status" });
  // The shell must end even as the page is left, or the key is dropped.
  const regardless = { signal: null, keepalive: true, bearer: currentKey() };
  let id = null;
  let display = null; // Loaded only with this tab, as xterm.js is larger than the whole console.
  let view = null;

  async function close() {
    if (id) await api.ask("workspace/pty/kill", { json: { id }, ...regardless });
  }

  async function run() {
    let unsent = "";
    let isSending = false;

    /** One request at a time keeps the keys in order. */
    async function type(text) {
      unsent += text;
      if (isSending || !id) return;
      isSending = true;
      await problem.attempt(async () => {
        while (unsent) {
          const part = [...unsent].slice(0, SEND_CHARACTERS).join("");
          unsent = unsent.slice(part.length);
          await api.operate("pty.send", { id, data: encoded(part) });
        }
      });
      [unsent, isSending] = ["", false];
    }

    view?.dispose();
    view = display(stage, type);
    view.fit();
    view.focus();
    [opener.hidden, closer.hidden] = [true, false];
    note.textContent = "Shift+Tab leaves the terminal.";
    const resizing = new ResizeObserver(() => {
      if (view.fit()) problem.attempt(() => api.operate("pty.resize", { id, ...view.size() }));
    });
    try {
      ({ id } = await api.operate("pty.create", view.size()));
      resizing.observe(view.element);
      type("");
      note.textContent = `The shell ended with code ${await read()}.`;
    } finally {
      id = null;
      resizing.disconnect();
      [opener.hidden, closer.hidden] = [false, true];
      if (element.contains(document.activeElement)) opener.focus();
      view.end();
    }
  }

  /** Resolves to the exit code. The cursor lets it go on after any break. */
  async function read() {
    for (let after = 0, wasAway = false; ;) {
      try {
        const { data, cursor, exit_code } = await api.operate("pty.read", {
          id,
          after,
          wait: WAIT_S,
        });
        await view.write(decoded(data));
        if (wasAway) problem.show();
        [after, wasAway] = [cursor, false];
        if (exit_code !== null) return exit_code;
      } catch (error) {
        if (!PASSING.includes(error.code)) throw error;
        wasAway = true;
        problem.show(`${error.message} Trying again…`);
        await pause(RETRY_MS);
      }
    }
  }

  const leave = () => close().catch(() => {});
  api.signal.addEventListener("abort", leave);
  api.signal.addEventListener("abort", () => view?.dispose());
  addEventListener("pagehide", leave, { signal: api.signal });
  fill(
    stage,
    empty(
      "A shell in this workspace",
      "It has the agent's files and rights, and ends when you leave this session.",
    ),
  );
  problem.attempt(async () => {
    ({ display } = await import("./display.js"));
    opener.disabled = false;
  });
  const toolbar = h("div.row.toolbar", opener, closer, note);
  const element = h("div.stack", problem.element, h("div.card.flush", toolbar, stage));
  return { element };
}

function encoded(text) {
  return btoa(
    Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""),
  );
}

function decoded(base64) {
  const binary = atob(base64.replaceAll("-", "+").replaceAll("_", "/"));
  return Uint8Array.from(binary, (character) => character.charCodeAt(0));
}
