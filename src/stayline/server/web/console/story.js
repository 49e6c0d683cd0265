// All that happened in a session: the conversation, with its turns, approvals, tasks and notes.
// Every part of a view draws from this. A `tone` of "warn" or "bad" makes an entry a finding.

import { change, Conversation } from "../static/conversation.js";
import { ACTIVE, duration, words } from "./format.js";
import { noteFor } from "./notes.js";

const TOOL_ENDINGS = { ok: ["", ""], error: ["failed", "bad"], unknown: ["gave no answer", "bad"] };
const INTERRUPTERS = {
  speech: "the caller",
  keypad: "the keypad",
  think: "typed text",
  say: "a request to speak",
  interrupt: "a command",
};
const INPUTS = { text: "typed", keypad: "keypad" };

export class Story extends Conversation {
  turns = []; // Those that have ended.
  approvals = new Map(); // The calls that wait, by id.
  status = "idle";
  beganAt = null;
  lastAt = null;

  get isLive() {
    return ACTIVE.includes(this.status);
  }

  take(event) {
    this.beganAt ??= event.at_ms;
    this.lastAt = event.at_ms ?? this.lastAt;
    const note = noteFor(event, this.status);
    if (note) this.add(null, { lane: "events", at: event.at_ms, ...note });
    super.take(event);
    this.#handlers[event.type]?.(event);
  }

  #handlers = {
    "session.status": ({ status, at_ms }) => {
      this.status = status;
      if (this.isLive) return;
      this.approvals.clear();
      this.closeAll({ until: at_ms });
    },
    "user.said": ({ turn }) =>
      change(this.named(`said ${turn}`), { tag: INPUTS[this.turnStarts.get(turn)?.cause] }),
    "turn.ended": (event) => this.#turnEnded(event),
    "reply.started": ({ reply, turn, filler }) => {
      const isTold = this.turnStarts.get(turn)?.cause === "say";
      change(this.named(`reply ${reply}`), { tag: filler ? "filler" : isTold ? "told to say" : "" });
    },
    "approval.requested": (event) => {
      this.approvals.set(event.call_id, event);
      change(this.tool(event), { ending: "waits for approval" });
    },
    "approval.decided": ({ call_id, approved }) => {
      this.approvals.delete(call_id);
      const decided = approved ? { ending: "" } : { ending: "denied", denied: true };
      change(this.named(`tool ${call_id}`), decided);
    },
    "tool.started": (event) => change(this.tool(event), { tag: event.task_id ? "in a task" : "" }),
    "tool.finished": (event) => {
      const entry = this.tool(event);
      const [ending, tone] = entry.denied ? ["denied", "warn"] : TOOL_ENDINGS[event.outcome];
      this.approvals.delete(event.call_id);
      change(entry, { ending, tone });
    },
    "task.started": ({ task_id, task, at_ms: at }) =>
      this.add(`task ${task_id}`, { lane: "tasks", at, text: task, open: true, steps: [] }),
    "task.stepped": ({ task_id, text }) => {
      const entry = this.named(`task ${task_id}`);
      if (text) change(entry, { steps: [...(entry?.steps ?? []), text] });
    },
    "task.ended": ({ task_id, status, result, at_ms: until }) => {
      const ended = { ending: status, tone: status === "failed" ? "bad" : "", result, until };
      change(this.named(`task ${task_id}`), { ...ended, open: false });
    },
  };

  #turnEnded(event) {
    const spoken = this.entries.filter((entry) => entry.turn === event.turn);
    const { cause, at_ms: at } = this.turnStarts.get(event.turn) ?? {};
    const isOwnTool = (entry) => entry.lane === "tools" && !entry.tag && entry.at >= at;
    const firstToolAt = this.entries.find(isOwnTool)?.at;
    this.turns.push({ ...event, cause, at, firstToolAt, entry: spoken[0] });
    if (event.outcome !== "interrupted") return;
    const reply = spoken.findLast((entry) => entry.lane === "agent");
    const by = INTERRUPTERS[event.reason];
    const ending = by
      ? `interrupted by ${by}`
      : `cut off (${words(event.reason ?? "interrupted")})`;
    if (reply?.text && reply.ending) return change(reply, { ending });
    const text = `Turn ${event.turn} was ${ending}, after ${duration(event.at_ms - at)}`;
    this.add(null, { lane: "events", at: event.at_ms, text });
  }
}

export const isSpeech = ({ lane }) => lane === "caller" || lane === "agent";

/** A reply that only called a tool has no words, and is not shown. */
export const isShown = (entry) => entry.text !== "";
