// What happened in a session, folded from its events. Every part of a view draws from this.
//
// An entry has a `lane` (caller, agent, tools, tasks or events), a `text`, and a time `at`. One
// that lasts has `until`, or is `open`. A `tone` of "warn" or "bad" makes it a finding.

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

export class Story {
  entries = [];
  turns = []; // Those that have ended.
  approvals = new Map(); // The calls that wait, by id.
  partial = ""; // What the caller is still saying.
  status = "idle";
  beganAt = null;
  lastAt = null;
  #named = new Map();
  #started = new Map(); // Each turn's first event, by number.
  #early = []; // Live text can overtake the stored start of its reply.

  get isLive() {
    return ACTIVE.includes(this.status);
  }

  take(event) {
    this.beganAt ??= event.at_ms;
    this.lastAt = event.at_ms ?? this.lastAt;
    const note = noteFor(event, this.status);
    if (note) this.#add(null, { lane: "events", at: event.at_ms, ...note });
    this.#handlers[event.type]?.(event);
  }

  #handlers = {
    "session.status": ({ status, at_ms }) => {
      this.status = status;
      if (this.isLive) return;
      this.partial = "";
      this.approvals.clear();
      for (const entry of this.entries)
        if (entry.open) change(entry, { open: false, until: at_ms });
    },
    "user.partial": ({ text }) => (this.partial = text),
    "turn.started": (event) => this.#started.set(event.turn, event),
    "user.said": (event) => this.#userSaid(event),
    "turn.ended": (event) => this.#turnEnded(event),
    "reply.started": ({ reply, turn, filler, at_ms: at }) => {
      const cause = this.#started.get(turn)?.cause;
      const tag = filler ? "filler" : cause === "say" ? "told to say" : "";
      this.#add(`reply ${reply}`, { lane: "agent", at, turn, tag, open: true, said: "", due: "" });
      for (const event of this.#early.splice(0)) if (event.reply >= reply) this.take(event);
    },
    "reply.text": (event) => {
      if (this.#named.has(`reply ${event.reply}`)) this.#extend(event.reply, "due", event.text);
      else this.#early.push(event);
    },
    "agent.said": ({ reply, text }) => this.#extend(reply, "said", text),
    "reply.ended": ({ reply, outcome, text, began_at_ms, at_ms }) => {
      const entry = this.#named.get(`reply ${reply}`);
      const ending = { complete: "", cut: "cut off", failed: "failed" }[outcome];
      change(entry, { text, ending, open: false, at: began_at_ms ?? entry?.at, until: at_ms });
    },
    "approval.requested": (event) => {
      this.approvals.set(event.call_id, event);
      change(this.#tool(event), { ending: "waits for approval" });
    },
    "approval.decided": ({ call_id, approved }) => {
      this.approvals.delete(call_id);
      const decided = approved ? { ending: "" } : { ending: "denied", denied: true };
      change(this.#named.get(`tool ${call_id}`), decided);
    },
    "tool.started": (event) => change(this.#tool(event), { tag: event.task_id ? "in a task" : "" }),
    "tool.finished": (event) => {
      const entry = this.#tool(event);
      const [ending, tone] = entry.denied ? ["denied", "warn"] : TOOL_ENDINGS[event.outcome];
      this.approvals.delete(event.call_id);
      change(entry, { ending, tone, result: event.result, open: false, until: event.at_ms });
    },
    "task.started": ({ task_id, task, at_ms: at }) =>
      this.#add(`task ${task_id}`, { lane: "tasks", at, text: task, open: true, steps: [] }),
    "task.stepped": ({ task_id, text }) => {
      const entry = this.#named.get(`task ${task_id}`);
      if (text) change(entry, { steps: [...(entry?.steps ?? []), text] });
    },
    "task.ended": ({ task_id, status, result, at_ms: until }) => {
      const ended = { ending: status, tone: status === "failed" ? "bad" : "", result, until };
      change(this.#named.get(`task ${task_id}`), { ...ended, open: false });
    },
  };

  /** The words may come after the reply to them has begun, and in parts. */
  #userSaid({ turn, text, at_ms }) {
    const earlier = this.#named.get(`said ${turn}`);
    if (earlier) return change(earlier, { text: earlier.text + text });
    const {
      cause,
      spoke_from_ms,
      spoke_until_ms,
      at_ms: at = at_ms,
    } = this.#started.get(turn) ?? {};
    const times = { at: spoke_from_ms ?? at, until: spoke_until_ms };
    const reply = this.entries.findIndex((entry) => entry.turn >= turn);
    this.#add(`said ${turn}`, { lane: "caller", text, turn, tag: INPUTS[cause], ...times }, reply);
    if (cause === "voice") this.partial = "";
  }

  #turnEnded(event) {
    const spoken = this.entries.filter((entry) => entry.turn === event.turn);
    const { cause, at_ms: at } = this.#started.get(event.turn) ?? {};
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
    this.#add(null, { lane: "events", at: event.at_ms, text });
  }

  /** What is due runs ahead of what has been said, but a replay leaves some of it out. */
  #extend(reply, part, text) {
    const entry = this.#named.get(`reply ${reply}`);
    if (!entry?.open) return;
    entry[part] += text;
    change(entry, { text: (entry.due.startsWith(entry.said) ? entry.due : entry.said).trim() });
  }

  #tool({ call_id, name, arguments: given, at_ms: at }) {
    const entry = { lane: "tools", at, text: name, given, open: true };
    return this.#named.get(`tool ${call_id}`) ?? this.#add(`tool ${call_id}`, entry);
  }

  #add(name, fields, before = -1) {
    const entry = { text: "", version: 0, ...fields };
    this.entries.splice(before < 0 ? this.entries.length : before, 0, entry);
    if (name) this.#named.set(name, entry);
    return entry;
  }
}

export const isSpeech = ({ lane }) => lane === "caller" || lane === "agent";

/** A reply that only called a tool has no words, and is not shown. */
export const isShown = (entry) => entry.text !== "";

function change(entry, fields) {
  if (entry) Object.assign(entry, fields, { version: entry.version + 1 });
}
