// What a terminal sends for a key that types no character.

const CURSOR = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
const NAMED = {
  Enter: "\r",
  Backspace: "\x7f",
  Tab: "\t",
  Escape: "\x1b",
  Insert: "\x1b[2~",
  Delete: "\x1b[3~",
  PageUp: "\x1b[5~",
  PageDown: "\x1b[6~",
};

/** Null leaves the key to the browser. Shift+Tab is one such, so the keyboard is never trapped. */
export function sequenceFor(event, applicationKeys) {
  const { key, ctrlKey, altKey, shiftKey, metaKey, isComposing } = event;
  if (metaKey || isComposing || (shiftKey && (ctrlKey || key === "Tab" || key === "Insert")))
    return null;
  if (CURSOR[key]) return `\x1b${ctrlKey ? "[1;5" : applicationKeys ? "O" : "["}${CURSOR[key]}`;
  if (NAMED[key]) return NAMED[key];
  if (ctrlKey && !altKey && key !== "v" && /^[a-z[\\\] ]$/i.test(key)) {
    return String.fromCharCode(key.charCodeAt(0) & 31);
  }
  return altKey && !ctrlKey && /^[a-z.]$/.test(key) ? `\x1b${key}` : null;
}
