// The words for events that are neither speech, tools nor tasks.

import { duration, words } from "./format.js";

const RESTARTS = {
  time_limit: "at its time limit",
  vendor_warning: "at the vendor's warning",
  closed: "after it closed",
  stalled: "after it stalled",
  failures: "after repeated failures",
};
const MISSED = ["busy", "no_answer", "failed"];

const because = (text, reason) => (reason ? `${text}: ${reason}` : text);

function statusNote({ status, reason }, before) {
  if (reason === "recovered") {
    if (status !== "starting") return null; // One take-over is one note.
    return { kind: "take-over", tone: "warn", text: "Another worker took over the session" };
  }
  const why = reason && words(reason);
  if (status === "error")
    return { kind: "error", tone: "bad", text: because("Session failed", why) };
  if (status === "stopped") return { text: because("Session stopped", why) };
  if (status === "paused") return { text: because("Session paused", why) };
  if (before === "paused" && status !== "stopping") return { text: "Session resumed" };
  if (status === "starting" && before !== "starting") return { text: "Session started" };
  return null;
}

function problemNote({ type, code, message, stage }) {
  const tag = [stage, code].filter(Boolean).join(" · ");
  return { kind: type, tone: type === "error" ? "bad" : "warn", text: message, tag };
}

const NOTES = {
  "session.status": statusNote,
  error: problemNote,
  warning: problemNote,
  "session.updated": () => ({ text: "Settings changed" }),
  "caller.joined": () => ({ text: "Caller joined" }),
  "caller.left": ({ dropped }) =>
    dropped
      ? { kind: "dropped", tone: "warn", text: "The caller's connection dropped" }
      : { text: "Caller left" },
  "request.dropped": ({ reason }) => ({ text: because("A request was dropped", words(reason)) }),
  "hang_up.requested": ({ reason }) => ({ text: because("Hanging up", words(reason)) }),
  "approval.decided": ({ approved, reason }) => ({
    text: because(approved ? "Tool call approved" : "Tool call denied", reason),
  }),
  "transfer.requested": ({ destination, number, summary }) => ({
    kind: "transfer",
    text: because(`Transferring to ${destination} (${number})`, summary),
  }),
  "line.changed": ({ leg, status }) => ({
    kind: leg === "transfer" ? "transfer" : "",
    tone: MISSED.includes(status) ? "bad" : "",
    text: `${leg === "transfer" ? "Transfer" : "Phone line"}: ${words(status)}`,
  }),
  "connection.restarted": ({ provider, reason, route, gap_ms, error }) => ({
    kind: "restart",
    tone: ["time_limit", "vendor_warning"].includes(reason) ? "" : "warn",
    text: because(`The connection to ${provider} restarted ${RESTARTS[reason] ?? reason}`, error),
    tag: `from its ${route} · ${duration(gap_ms)} gap`,
  }),
  "file.shown": (file) => ({ text: `Showed ${file.name}`, file }),
};

/** An entry's fields, or null if the event needs no note. `status` is the one before it. */
export function noteFor(event, status) {
  return NOTES[event.type]?.(event, status) ?? null;
}
