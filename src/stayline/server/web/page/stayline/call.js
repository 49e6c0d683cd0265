import { callEnded, StaylineError } from "./errors.js";
import { forget, remember } from "./memory.js";
import { Tools } from "./tools.js";

const GAP_MS = 250; // A shorter silence in a turn does not count as thinking.
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/;

export class Call {
  #seat;
  #link;
  #devices;
  #tools;
  #options;
  #listeners = new Map();
  #captions = []; // Clauses whose audio has not begun.
  #state = "listening";
  #ready; // The latest `ready` event.
  #away = false;
  #paused = false;
  #muted = false;
  #pressed = false;
  #inTurn = false;
  #userSpeaking = false;

  constructor(seat, link, ready, devices, options) {
    this.#seat = seat;
    this.#link = link;
    this.#devices = devices;
    this.#options = options;
    this.#tools = new Tools(options.tools, link);
    this.#joined(ready);
    link.onEvent = (event) => this.#receive(event);
    link.onAudio = (chunk) => this.#play(chunk);
    link.onPulse = () => this.#save();
    link.onClose = (reason, error) => this.#end(reason, error);
    if (devices) {
      devices.microphone.onFrame = (frame) => this.#isHeard && link.sendAudio(frame);
      devices.microphone.onLost = (problem) => this.#emit({ type: "error", ...problem });
      devices.speaker.onProgress = (position) => this.#played(position);
    }
    addEventListener("pagehide", this.#leavePage);
  }

  get sessionId() {
    return this.#seat.sessionId;
  }

  /** "listening", "thinking", "speaking", "paused", "reconnecting" or "ended". */
  get state() {
    return this.#state;
  }

  get textOnly() {
    return !this.#devices;
  }

  get hasMicrophone() {
    return this.#devices?.microphone.isOpen ?? false;
  }

  /** How loud each side is just now, from 0 to 1. */
  get levels() {
    return {
      microphone: this.#isHeard ? (this.#devices?.microphone.meter.level ?? 0) : 0,
      speaker: this.#devices?.speaker.meter.level ?? 0,
    };
  }

  get muted() {
    return this.#muted;
  }

  set muted(muted) {
    this.#muted = Boolean(muted);
    this.#devices?.microphone.mute(this.#muted);
  }

  /** Calls `listener` with each event of this type. Returns a function that stops that. */
  on(type, listener) {
    const listeners = this.#listeners.get(type) ?? new Set();
    this.#listeners.set(type, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /** Sends text as the user's turn. Resolves once the server has stored it. */
  sendText(text) {
    return this.#link.command({ type: "think", text });
  }

  /** Adds the microphone to a call that began without it, or that lost it. */
  async startMicrophone() {
    if (this.#state === "ended") throw callEnded();
    if (!this.#devices) {
      throw new StaylineError("wrong_state", "This call is text-only. Type instead.");
    }
    await this.#devices.microphone.open();
  }

  /** The talk button went down. A key that is held repeats, so a second call does nothing. */
  startTurn() {
    if (this.#state === "ended") throw callEnded();
    if (!this.#options.pushToTalk || !this.hasMicrophone) {
      const message = "startTurn needs a call with pushToTalk: true, and a microphone.";
      throw new StaylineError("wrong_state", message);
    }
    if (!this.#pressed) this.#link.tell({ type: "start_turn" });
    this.#pressed = true;
  }

  endTurn() {
    if (this.#pressed) this.#link.endTurn();
    this.#pressed = false;
  }

  /**
   * The content for a `file.shown` event: a `blob` to save and, for an image, an `imageUrl`.
   * A blob's URL has this page's origin, so one typed as SVG or HTML would run its scripts as ours
   * if it were opened in a tab. So the blob has no such type, and an image is a `data:` URL.
   */
  async fetchFile({ file_id, media_type }, { token } = {}) {
    const bytes = await this.#seat.download(file_id, token);
    const imageUrl = IMAGE_TYPE.test(media_type) ? await dataUrl(bytes, media_type) : null;
    return { blob: new Blob([bytes], { type: "application/octet-stream" }), imageUrl };
  }

  hangUp() {
    this.#devices?.speaker.clear(); // Its last report decides what the history keeps.
    this.#link.close("hung_up");
  }

  /** What is said in a pause is not even kept, or a reconnect would have it answered. */
  get #isHeard() {
    return !this.#paused && (this.#pressed || !this.#options.pushToTalk);
  }

  #receive(event) {
    switch (event.type) {
      case "reconnecting":
        this.#away = true;
        this.#updateState();
        break;
      case "ready":
        this.#joined(event);
        this.#emit({ type: "user.partial", text: "" }); // Those words are being heard afresh.
        this.#emit({ type: "reconnected" });
        return;
      case "audio.clear":
        this.#devices?.speaker.clear();
        this.#updateState();
        break;
      case "reply.text":
        this.#captions.push(event);
        this.#releaseCaptions();
        break;
      case "reply.ended":
        this.#captions = this.#captions.filter((clause) => clause.reply !== event.reply);
        break;
      case "turn.started":
      case "turn.ended":
        this.#inTurn = event.type === "turn.started";
        this.#updateState();
        break;
      case "user.speaking":
        this.#userSpeaking = event.speaking;
        this.#updateState();
        break;
      case "session.status":
        if (event.seq <= this.#ready.last_seq) break;
        this.#paused = event.status === "paused" || (this.#paused && event.status !== "running");
        this.#updateState();
        break;
      case "tool.call":
        this.#tools.run(event);
        break;
    }
    this.#emit(event);
  }

  #joined(ready) {
    if (ready.epoch !== this.#ready?.epoch) this.#captions = []; // Their audio will never come.
    this.#ready = ready;
    this.#paused = ready.status === "paused";
    this.#away = this.#userSpeaking = false;
    this.#updateState();
  }

  #play(chunk) {
    this.#devices?.speaker.play(chunk);
    this.#updateState();
  }

  #played(position) {
    this.#link.send({ type: "playback", ...position });
    this.#releaseCaptions();
    if (!this.#devices.speaker.isPlaying) setTimeout(() => this.#updateState(), GAP_MS);
  }

  #releaseCaptions() {
    const position = this.#devices?.speaker.position;
    const isDue = ({ reply, start_ms }) =>
      this.textOnly || (position?.reply === reply && position.played_ms > start_ms);
    const due = this.#captions.filter(isDue);
    this.#captions = this.#captions.filter((clause) => !isDue(clause));
    for (const { reply, text } of due) this.#emit({ type: "caption", reply, text });
  }

  #leavePage = () => {
    if (!this.#options.remember) return this.hangUp();
    this.#devices?.speaker.clear();
    this.#save();
  };

  #save() {
    if (!this.#options.remember) return;
    const { pushToTalk, reconnectTimeout } = this.#options;
    const { hasMicrophone: microphone, textOnly, muted } = this;
    remember({
      seat: this.#seat,
      options: { microphone, textOnly, pushToTalk, reconnectTimeout },
      muted,
      position: this.#devices?.speaker.position,
      unanswered: this.#link.unanswered,
    });
  }

  #updateState() {
    if (this.#state === "ended") return;
    if (this.#away) this.#setState("reconnecting");
    else if (this.#paused) this.#setState("paused");
    else if (this.#devices?.speaker.isPlaying) this.#setState("speaking");
    else this.#setState(this.#inTurn && !this.#userSpeaking ? "thinking" : "listening");
  }

  #setState(state) {
    if (state === this.#state) return;
    this.#state = state;
    this.#emit({ type: "state", state });
  }

  #end(reason, error) {
    removeEventListener("pagehide", this.#leavePage);
    if (reason === "lost") this.#save(); // The session may still be there to rejoin.
    else forget(this.sessionId);
    this.#devices?.close();
    this.#setState("ended");
    this.#emit({ type: "ended", reason, error });
  }

  #emit(event) {
    for (const listener of [...(this.#listeners.get(event.type) ?? [])]) {
      try {
        listener(event);
      } catch (error) {
        reportError(error); // A page's bug must not stop the call.
      }
    }
  }
}

function dataUrl(bytes, type) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes], { type }));
  });
}
