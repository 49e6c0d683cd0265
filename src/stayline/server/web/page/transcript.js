// The conversation as it is shown. Words reach the page only through `textContent`.

import { shownFile } from "./shown.js";

const TOOL_OUTCOMES = { ok: "Used", error: "Failed to use", unknown: "No answer from" };

export class Transcript {
  #list;
  #partial = null;
  #causes = new Map(); // By turn.
  #said = new Map(); // The user's rows, by turn.
  #replies = new Map(); // Those that have not ended, by number.
  #tools = new Map(); // By call id.
  #turn = 0;
  #brokenOff = null; // The last reply, if it ended short.

  /** Empties `list`, and keeps it up to date with `call`. */
  constructor(list, call) {
    this.#list = list;
    list.replaceChildren();
    call.on("turn.started", ({ turn, cause }) => this.#causes.set((this.#turn = turn), cause));
    call.on("user.partial", (event) => this.#userPartial(event));
    call.on("user.said", (event) => this.#userSaid(event));
    call.on("reply.started", (event) => this.#replyStarted(event));
    call.on("caption", ({ reply, text }) => this.#extend(reply, "captioned", text));
    call.on("agent.said", ({ reply, text }) => this.#extend(reply, "delivered", text));
    call.on("reply.ended", (event) => this.#replyEnded(event));
    call.on("tool.started", (event) => this.#toolStarted(event));
    call.on("tool.finished", (event) => this.#toolFinished(event));
    call.on("file.shown", (event) => this.#fileShown(shownFile(call, event)));
    call.on("error", (event) => this.#error(event));
    call.on("ended", () => this.#callEnded());
  }

  #userPartial({ text }) {
    if (text) {
      this.#partial ??= this.#list.appendChild(row("user"));
      this.#partial.ariaBusy = "true";
      this.#partial.textContent = text;
    } else {
      this.#partial?.remove();
      this.#partial = null;
    }
  }

  /** The words may come after the reply to them has begun, and in parts. */
  #userSaid({ turn, text }) {
    if (this.#said.has(turn)) {
      this.#said.get(turn).textContent += text;
      return;
    }
    if (turn === this.#turn && this.#causes.get(turn) === "voice") this.#userPartial({ text: "" });
    const said = row("user", text);
    said.dataset.turn = turn;
    this.#said.set(turn, said);
    // A row with no turn yet is newer than any that has one.
    const later = [...this.#list.children].find((other) => !(Number(other.dataset.turn) < turn));
    this.#list.insertBefore(said, later ?? null);
  }

  /** A caption can come before `reply.started`, which waits until it is stored. */
  #reply(number) {
    if (!this.#replies.has(number)) {
      const reply = { row: this.#add(row("agent")), earlier: "", captioned: "", delivered: "" };
      reply.row.ariaBusy = "true";
      this.#replies.set(number, reply);
    }
    return this.#replies.get(number);
  }

  /** After a take-over, a new reply in the same turn says the rest of the one that broke off. */
  #replyStarted({ reply: number, turn }) {
    const reply = this.#reply(number);
    const before = this.#brokenOff;
    reply.row.dataset.turn = turn;
    this.#brokenOff = null;
    if (before?.dataset.turn !== reply.row.dataset.turn) return;
    reply.earlier = before.textContent;
    before.replaceWith(reply.row);
    this.#extend(number, "delivered", "");
  }

  /** Captions run ahead of what is delivered, but a replay or a reconnect leaves some out. */
  #extend(number, source, text) {
    const reply = this.#reply(number);
    reply[source] += text;
    const { earlier, captioned, delivered } = reply;
    reply.row.textContent = joined(earlier, captioned.startsWith(delivered) ? captioned : delivered);
  }

  #replyEnded({ reply, outcome, text }) {
    const { row, earlier } = this.#reply(reply);
    this.#replies.delete(reply);
    row.textContent = joined(earlier, text);
    row.ariaBusy = null;
    row.classList.toggle("cut", outcome !== "complete");
    this.#brokenOff = outcome !== "complete" && row.textContent ? row : null;
    if (!row.textContent) row.remove();
  }

  #error({ message }) {
    this.#brokenOff = null; // What follows is an apology.
    this.#note("error", message);
  }

  #toolStarted({ call_id, name }) {
    this.#tools.set(call_id, this.#note("tool", `Using ${name}…`));
  }

  #toolFinished({ call_id, name, outcome, result }) {
    const note = this.#tools.get(call_id) ?? this.#note("tool");
    const why = outcome === "error" ? `: ${result}` : "";
    note.textContent = `${TOOL_OUTCOMES[outcome]} ${name}${why}`;
  }

  #fileShown(figure) {
    figure.dataset.turn = this.#turn;
    this.#add(figure);
  }

  #callEnded() {
    this.#userPartial({ text: "" });
    for (const [reply, { row, earlier }] of this.#replies) {
      this.#replyEnded({ reply, outcome: "cut", text: row.textContent.slice(earlier.length) });
    }
  }

  #note(kind, text) {
    const note = row(kind, text);
    note.dataset.turn = this.#turn;
    return this.#add(note);
  }

  /** What the user is still saying stays last. */
  #add(element) {
    return this.#list.insertBefore(element, this.#partial);
  }
}

function joined(earlier, text) {
  return `${earlier} ${text.trim()}`.trim();
}

function row(kind, text = "") {
  const element = document.createElement("p");
  return Object.assign(element, { className: kind, dir: "auto", textContent: text });
}
