import { Backlog } from "./backlog.js";
import { callEnded, StaylineError } from "./errors.js";
import { checkSize, Wire } from "./wire.js";

const FIRST_ANSWER_MS = 30_000;
const ANSWER_MS = [3_000, 3_000, 6_000, 12_000]; // By attempt, since the network may only be slow.
const PAUSE_MS = { least: 30, most: 2_000 };
const STEADY_MS = 2_000; // A socket that is lost sooner does not reset the back-off.

/**
 * A connection that outlives its sockets, and holds whatever the server may have lost. Its
 * listener sees one unbroken stream, with `reconnecting` and `ready` around each change of socket.
 */
export class Link {
  onEvent = () => {};
  onAudio = () => {};
  onPulse = () => {};
  onClose = () => {};

  #seat;
  #hello;
  #playback;
  #patienceMs;
  #backlog;
  #wire = null; // The latest, which may not be ready yet.
  #isReady = false;
  #closed = false;
  #epoch = 0;
  #readyAt = 0;
  #pauseMs = 0;
  #unanswered = new Map(); // Commands and their promises, by id.

  constructor(seat, { hello, playback, patienceMs }) {
    this.#seat = seat;
    this.#hello = { ...hello, instance: randomId("web") };
    this.#playback = playback;
    this.#patienceMs = patienceMs;
    this.#backlog = hello.audio_in ? new Backlog(hello.audio_in.sample_rate) : null;
  }

  get unanswered() {
    return [...this.#unanswered.values()].map(({ command }) => command);
  }

  /** Resolves to the `ready` event. It is not tried again: there is no call to save yet. */
  open() {
    return this.#dial(FIRST_ANSWER_MS);
  }

  /** For what is of no use later. */
  send(message) {
    if (this.#isReady) this.#wire.send(message);
  }

  sendAudio(frame) {
    this.#backlog.add(frame);
    if (this.#isReady) this.#backlog.markSent();
    this.send(frame);
  }

  /** It belongs to the audio before it, so it is sent again with that, acknowledged or not. */
  endTurn() {
    this.sendAudio({ type: "end_turn", id: randomId("cmd") });
  }

  /** Resolves when the server acknowledges the command, on this socket or a later one. */
  command(fields) {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw callEnded();
      const command = { id: randomId("cmd"), ...fields };
      checkSize(command);
      this.#unanswered.set(command.id, { command, resolve, reject });
      this.send(command);
    });
  }

  /** A command that nobody waits for. A refusal becomes an `error` event. */
  tell(fields) {
    this.command(fields).catch((error) => this.#closed || this.#report(error));
  }

  close(reason, error) {
    if (this.#closed) return;
    this.#closed = true;
    this.#isReady = false;
    this.#wire.hangUp();
    for (const { reject } of this.#unanswered.values()) reject(callEnded());
    this.#unanswered.clear();
    this.onClose(reason, error);
  }

  #dial(answerMs) {
    const greeting = () => ({
      ...this.#hello,
      resuming: this.#epoch > 0,
      audio_from_ms: this.#backlog?.pin(),
      playback: this.#playback(),
    });
    const wire = (this.#wire = new Wire(this.#seat, greeting, answerMs));
    return new Promise((resolve, reject) => {
      wire.onLost = () => reject(noSocket(this.#seat.server));
      wire.onEvent = (event) => {
        if (event.type === "ready" && event.epoch < this.#epoch) {
          reject(noSocket(this.#seat.server)); // A worker that has just woken, and lost the call.
          wire.drop();
        } else if (event.type === "ready") {
          resolve(event);
          this.#adopt(wire, event);
        } else if (event.type === "rejected") {
          reject(new StaylineError(event.code, event.message));
          wire.drop();
        }
      };
    }).finally(() => this.#backlog?.unpin());
  }

  #adopt(wire, ready) {
    this.#isReady = true;
    this.#readyAt = performance.now();
    this.#epoch = ready.epoch;
    this.#hello.after ??= ready.last_seq;
    wire.onEvent = (event) => this.#receive(event);
    wire.onAudio = (chunk) => chunk.epoch >= this.#epoch && this.onAudio(chunk);
    wire.onLost = () => this.#reconnect();
    // Commands go first, or a `start_turn` could cut the answer to the words that followed it.
    for (const kept of [...this.unanswered, ...(this.#backlog?.messages ?? [])]) wire.send(kept);
    this.#backlog?.markSent();
    if (this.#isReady) this.onEvent(ready);
  }

  async #reconnect() {
    this.#isReady = false;
    if (!this.#patienceMs) return this.close("lost");
    const lostAt = performance.now();
    if (lostAt - this.#readyAt >= STEADY_MS) this.#pauseMs = 0;
    this.onEvent({ type: "reconnecting" });
    for (let attempt = 0; !this.#closed; attempt++) {
      const answerMs = ANSWER_MS[attempt] ?? ANSWER_MS.at(-1);
      if (this.#pauseMs) await pause(this.#pauseMs * (0.5 + Math.random() / 2));
      this.#pauseMs = Math.min(Math.max(2 * this.#pauseMs, PAUSE_MS.least), PAUSE_MS.most);
      try {
        // Browsers hold back new sockets after several have failed, so HTTP goes first.
        if (attempt && !this.#closed) await this.#seat.confirm(answerMs);
        if (!this.#closed) await this.#dial(answerMs);
        return;
      } catch (error) {
        // The time is checked only after a try, so that a page which has slept still gets one.
        const outOfTime = performance.now() - lostAt >= this.#patienceMs;
        if (error.code === "not_found") this.close("deleted");
        else if (!error.retryable || outOfTime) this.close("lost", error);
      }
    }
  }

  #receive(event) {
    switch (event.type) {
      case "pulse":
        this.#seat.token = event.token ?? this.#seat.token;
        if (event.heard_ms) this.#backlog?.letGo(event.heard_ms);
        this.onPulse();
        break;
      case "ack":
        this.#take(event.id)?.resolve();
        break;
      case "rejected": {
        const error = new StaylineError(event.code, event.message);
        // The session is leaving this worker. Its next owner gets the command.
        if (error.code === "unavailable") this.#wire.drop();
        else if (this.#unanswered.has(event.id)) this.#take(event.id).reject(error);
        else this.#report(error);
        break;
      }
      case "closed":
        if (event.reason === "moved") this.#wire.drop();
        else this.close(event.reason);
        break;
      default:
        this.#hello.after = event.seq ?? this.#hello.after;
        this.onEvent(event);
    }
  }

  #report({ code, message }) {
    this.onEvent({ type: "error", code, message });
  }

  #take(id) {
    const waiting = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    return waiting;
  }
}

/** It ends early when the network returns, or the tab does, whose timers may have been slowed. */
function pause(ms) {
  const over = new AbortController();
  const end = () => over.abort();
  setTimeout(end, ms);
  addEventListener("online", end, { signal: over.signal });
  document.addEventListener("visibilitychange", end, { signal: over.signal });
  return new Promise((resolve) => (over.signal.onabort = resolve));
}

function randomId(prefix) {
  const [number] = crypto.getRandomValues(new BigUint64Array(1));
  return `${prefix}_${number.toString(16).padStart(16, "0")}`;
}

function noSocket(server) {
  return new StaylineError(
    "unreachable",
    `The WebSocket to ${server.origin} did not open. ` +
      "Check that any proxy in front of it passes WebSockets on.",
  );
}
