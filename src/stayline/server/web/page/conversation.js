// Who said what, and which tools ran, folded from a session's events. The talk page and the
// console both draw from this, and each adds the entries that only it shows.
//
// An entry has a `lane` (caller, agent, tools, ...), a `text`, and a time `at`. One that lasts has
// `until`, or is `open`. Its `version` goes up with each change.

const REPLY_ENDINGS = { complete: "", cut: "cut off", failed: "failed" };

export class Conversation {
  entries = [];
  partial = ""; // What the caller is still saying.
  turnStarts = new Map(); // Each turn's first event, by number.
  #turn = 0;
  #named = new Map();
  #early = []; // Live text can overtake the stored start of its reply.

  take(event) {
    this.#handlers[event.type]?.(event);
  }

  /** Entries are named as in "said 3" (by turn), "reply 4" and "tool call_1". */
  named(name) {
    return this.#named.get(name);
  }

  add(name, fields, before = -1) {
    const entry = { text: "", version: 0, ...fields };
    this.entries.splice(before < 0 ? this.entries.length : before, 0, entry);
    if (name) this.#named.set(name, entry);
    return entry;
  }

  /** A call's entry, which whichever of its events comes first makes. */
  tool({ call_id, name, arguments: given, at_ms: at }) {
    const entry = { lane: "tools", at, text: name, given, open: true };
    return this.named(`tool ${call_id}`) ?? this.add(`tool ${call_id}`, entry);
  }

  /** Ends whatever is still open, with these fields. */
  closeAll(fields) {
    this.partial = "";
    for (const entry of this.entries) if (entry.open) change(entry, { open: false, ...fields });
  }

  #handlers = {
    "turn.started": (event) => this.turnStarts.set((this.#turn = event.turn), event),
    "user.partial": ({ text }) => (this.partial = text),
    "user.said": (event) => this.#userSaid(event),
    "reply.started": ({ reply, turn, at_ms: at }) => {
      this.add(`reply ${reply}`, { lane: "agent", at, turn, open: true, said: "", due: "" });
      for (const event of this.#early.splice(0)) if (event.reply >= reply) this.#due(event);
    },
    "reply.text": (event) => this.#due(event),
    caption: (event) => this.#due(event), // The same words, held by stayline.js until they play.
    "agent.said": ({ reply, text }) => this.#extend(reply, "said", text),
    "reply.ended": ({ reply, outcome, text, began_at_ms, at_ms: until }) => {
      const entry = this.named(`reply ${reply}`);
      const times = { at: began_at_ms ?? entry?.at, until };
      change(entry, { text, ending: REPLY_ENDINGS[outcome], open: false, ...times });
    },
    "tool.started": (event) => this.tool(event),
    "tool.finished": (event) => {
      const { outcome, result, at_ms: until } = event;
      change(this.tool(event), { outcome, result, open: false, until });
    },
  };

  /** The words may come after the reply to them has begun, and in parts. */
  #userSaid(event) {
    const { turn, text, at_ms } = event;
    const earlier = this.named(`said ${turn}`);
    if (event.spoke_from_ms) return this.#wentOn(event, earlier);
    if (earlier) return change(earlier, { text: earlier.text + text });
    const start = this.turnStarts.get(turn) ?? {};
    const times = { at: start.spoke_from_ms ?? start.at_ms ?? at_ms, until: start.spoke_until_ms };
    const reply = this.entries.findIndex((entry) => entry.turn >= turn);
    this.add(`said ${turn}`, { lane: "caller", text, turn, ...times }, reply);
    if (turn === this.#turn && start.cause === "voice") this.partial = "";
  }

  /** The agent answered too soon. If any of that was heard, it stands between the two parts. */
  #wentOn({ turn, text, spoke_from_ms: at, spoke_until_ms: until }, earlier) {
    this.partial = "";
    const last = this.entries.findLast((entry) => entry.turn === turn && entry.text);
    if (earlier && last === earlier) return change(earlier, { text: earlier.text + text, until });
    this.add(`said ${turn}`, { lane: "caller", text: text.trim(), turn, at, until });
  }

  #due(event) {
    if (this.named(`reply ${event.reply}`)) this.#extend(event.reply, "due", event.text);
    else this.#early.push(event);
  }

  /** What is due runs ahead of what has been said, but a replay or a reconnect leaves some out. */
  #extend(reply, part, text) {
    const entry = this.named(`reply ${reply}`);
    if (!entry?.open) return;
    entry[part] += text;
    change(entry, { text: (entry.due.startsWith(entry.said) ? entry.due : entry.said).trim() });
  }
}

export function change(entry, fields) {
  if (entry) Object.assign(entry, fields, { version: entry.version + 1 });
}
