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

  /** Empties `list`, and keeps it up to date with `call`. */
  constructor(list, call) {
    this.#list = list;
    list.replaceChildren();
    call.on("turn.started", ({ turn, cause }) => this.#causes.set((this.#turn = turn), cause));
    call.on("user.partial", (event) => this.#userPartial(event));
    call.on("user.said", (event) => this.#userSaid(event));
    call.on("reply.started", ({ reply, turn }) => (this.#reply(reply).row.dataset.turn = turn));
    call.on("caption", ({ reply, text }) => this.#extend(reply, "captioned", text));
    call.on("agent.said", ({ reply, text }) => this.#extend(reply, "delivered", text));
    call.on("reply.ended", (event) => this.#replyEnded(event));
    call.on("tool.started", (event) => this.#toolStarted(event));
    call.on("tool.finished", (event) => this.#toolFinished(event));
    call.on("file.shown", (event) => this.#fileShown(shownFile(call, event)));
    call.on("error", ({ message }) => this.#note("error", message));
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
      const reply = { row: this.#add(row("agent")), captioned: "", delivered: "" };
      reply.row.ariaBusy = "true";
      this.#replies.set(number, reply);
    }
    return this.#replies.get(number);
  }

  /** Captions run ahead of what is delivered, but a replayed reply has none. */
  #extend(number, source, text) {
    const reply = this.#reply(number);
    reply[source] += text;
    const { captioned, delivered } = reply;
    reply.row.textContent = (captioned.length > delivered.length ? captioned : delivered).trim();
  }

  #replyEnded({ reply, outcome, text }) {
    const { row } = this.#reply(reply);
    this.#replies.delete(reply);
    row.textContent = text;
    row.ariaBusy = null;
    row.classList.toggle("cut", outcome !== "complete");
    if (!text) row.remove();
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
    for (const [reply, { row }] of this.#replies) {
      this.#replyEnded({ reply, outcome: "cut", text: row.textContent });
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

function row(kind, text = "") {
  const element = document.createElement("p");
  return Object.assign(element, { className: kind, dir: "auto", textContent: text });
}
