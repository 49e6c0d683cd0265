// A terminal's screen and keyboard, by xterm.js.

import { fill, h } from "./dom.js";
import { FitAddon, Terminal } from "./xterm.js";
import "./xterm_styles.js";

const HYPERLINK = 8;
// Programs choose their colours for a dark screen, so it is dark in both themes.
const THEME = {
  foreground: "#dfe6e3",
  background: "#0e1211",
  black: "#4b5552",
  red: "#ff8a80",
  green: "#7ddc9a",
  yellow: "#ecc06c",
  blue: "#8fb3f5",
  magenta: "#d6a4ee",
  cyan: "#5fd0c0",
  white: "#f2f5f4",
};

/** Fills `parent`. `type` gets what the user types, pastes and clicks, and nothing else. */
export function display(parent, type) {
  const element = h("div", { role: "log", ariaLabel: "Terminal", ariaLive: "off" });
  fill(parent, h("div.terminal-box", element));
  const { fontFamily, fontSize } = getComputedStyle(element);
  const font = { fontFamily, fontSize: parseFloat(fontSize) };
  const terminal = new Terminal({ ...font, scrollback: 2_000, theme: THEME });
  const fitting = new FitAddon();
  terminal.loadAddon(fitting);
  terminal.open(element);
  element.querySelector(".xterm-rows").ariaHidden = null;

  // A program's queries are never answered, so that nothing that is printed can turn into input.
  // `onData` gives answers and keys alike. Only this event, which comes just before, tells which.
  let isUsers = false;
  terminal._core.coreService.onUserInput(() => (isUsers = true));
  terminal.onData((data) => {
    if (isUsers) type(data);
    isUsers = false;
  });
  terminal.parser.registerOscHandler(HYPERLINK, () => true); // Its text could hide its address.
  terminal.attachCustomKeyEventHandler((event) => !isForTheBrowser(event));

  /** Without escapes, pasted text cannot end the brackets that a shell asks for around it. */
  function paste(event) {
    event.preventDefault();
    event.stopPropagation();
    terminal.paste(event.clipboardData.getData("text").replaceAll("\x1b", ""));
  }
  element.addEventListener("paste", paste, { capture: true });

  const size = () => ({ cols: terminal.cols, rows: terminal.rows });
  return {
    element,
    size,
    focus: () => terminal.focus(),
    end: () => (terminal.textarea.disabled = true),
    dispose: () => terminal.dispose(),
    /** Resolves once the bytes are on the screen, so that a flood waits on the server. */
    write: (bytes) => new Promise((resolve) => terminal.write(bytes, resolve)),
    /** Whether the size changed. A tab that is not shown has none. */
    fit() {
      const { cols, rows } = size();
      if (element.clientWidth) fitting.fit();
      return terminal.cols !== cols || terminal.rows !== rows;
    },
  };
}

/** Pasting, the browser's own shortcuts, and Shift+Tab, so that the keyboard is never trapped. */
function isForTheBrowser({ key, ctrlKey, shiftKey }) {
  return (shiftKey && (ctrlKey || key === "Tab")) || (ctrlKey && key === "v");
}
