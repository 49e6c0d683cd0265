// The conversation as the talk page shows it. Words reach the page only through `textContent`.

import { change, Conversation } from "./conversation.js";
import { mirror } from "./mirror.js";
import { shownFile } from "./shown.js";

const FOLDED = [
  ...["turn.started", "user.partial", "user.said", "tool.started", "tool.finished"],
  ...["reply.started", "caption", "agent.said", "reply.ended"],
];
const CLASSES = { caller: "user", agent: "agent", tools: "tool", errors: "error" };
const TOOL_OUTCOMES = { ok: "Used", error: "Failed to use", unknown: "No answer from" };

/** Empties `list`, and keeps it up to date with `call`. */
export function showTranscript(list, call) {
  const conversation = new Conversation();
  const partial = { lane: "caller", open: true, version: 0 };
  const make = ({ file }) => (file ? shownFile(call, file) : document.createElement("p"));
  const rows = mirror(list, make, draw);
  let brokenOff = null; // The last reply, if it ended short.

  function on(type, listener) {
    call.on(type, (event) => {
      listener(event);
      change(partial, { text: conversation.partial });
      rows.update([...conversation.entries, partial].filter(isShown));
    });
  }

  list.replaceChildren();
  for (const type of FOLDED) on(type, (event) => conversation.take(event));
  on("reply.ended", ({ reply }) => {
    const entry = conversation.named(`reply ${reply}`);
    brokenOff = entry?.ending ? entry : null;
  });
  // After a take-over, a new reply in the same turn says the rest of the one that broke off.
  on("reply.started", ({ reply, turn }) => {
    if (brokenOff?.turn === turn) {
      change(conversation.named(`reply ${reply}`), { earlier: textOf(brokenOff) });
      change(brokenOff, { earlier: "", text: "" });
    }
    brokenOff = null;
  });
  on("user.said", ({ spoke_from_ms }) => {
    if (spoke_from_ms) brokenOff = null; // It was a false start, and what follows is a new answer.
  });
  on("error", ({ message }) => {
    brokenOff = null; // What follows is an apology.
    conversation.add(null, { lane: "errors", text: message });
  });
  on("file.shown", (file) => conversation.add(null, { file }));
  on("ended", () => conversation.closeAll({ ending: "cut off" }));
}

const isShown = (entry) => entry.file || textOf(entry);

function textOf({ lane, text, earlier = "", outcome, result }) {
  if (lane === "agent") return `${earlier} ${text.trim()}`.trim();
  if (lane !== "tools") return text;
  if (!outcome) return `Using ${text}…`;
  return `${TOOL_OUTCOMES[outcome]} ${text}${outcome === "error" ? `: ${result}` : ""}`;
}

function draw(row, entry) {
  const { lane, open, ending, file } = entry;
  if (file) return;
  Object.assign(row, { className: CLASSES[lane], dir: "auto", textContent: textOf(entry) });
  row.ariaBusy = open && lane !== "tools" ? "true" : null;
  row.classList.toggle("cut", lane === "agent" && Boolean(ending));
}
