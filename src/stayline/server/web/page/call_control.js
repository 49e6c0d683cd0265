// Dialling, muting and typing, and the buttons for them. The talk page and the console share it.

const ENDINGS = {
  stopped: "The session was stopped.",
  deleted: "The session was deleted.",
  displaced: "This call was picked up somewhere else.",
  lost: "The connection was lost. Check the server and your network.",
};

export class CallControl {
  call = null; // The latest, which may have ended.
  #dialling = null; // The promise of a call that is on its way.
  #page;

  /**
   * `reach(options)` connects, and `onCall(call)` gets each new call. `onEnded(message)` gets why
   * one ended, if that needs saying. `render()` is called on any change. `level` is the meter.
   */
  constructor(page) {
    this.#page = page;
  }

  get isLive() {
    return this.call !== null && this.call.state !== "ended";
  }

  get isDialling() {
    return this.#dialling !== null;
  }

  get status() {
    const { call } = this;
    if (this.isDialling) return "connecting";
    if (!this.isLive) return call ? "call ended" : "ready";
    if (call.state !== "listening") return call.state;
    return !call.hasMicrophone ? "connected" : call.muted ? "muted" : "listening";
  }

  async ensureCall(options = {}) {
    if (this.#dialling) await this.#dialling.catch(() => {}); // It may have lacked only this click.
    if (this.isLive) return;
    this.#dialling ??= this.#dial(options).finally(() => (this.#dialling = null));
    this.#page.render();
    await this.#dialling;
    this.#page.render();
  }

  async speak() {
    await this.ensureCall({ microphone: true });
    if (!this.call.textOnly) await this.call.startMicrophone();
  }

  /** Sends a field's text, and puts it back if that fails. */
  async send(field) {
    const text = field.value.trim();
    if (!text) return;
    field.value = "";
    try {
      await this.ensureCall({ microphone: false });
      await this.call.sendText(text);
    } catch (error) {
      field.value ||= text;
      throw error;
    }
  }

  toggleMute() {
    this.call.muted = !this.call.muted;
    this.#page.render();
  }

  /** With `canRejoin` there is a call to go back to, or to hang up. Only the talk page has that. */
  showButtons({ rejoin, mute, talk, hangUp }, canRejoin = false) {
    const { call, isLive } = this;
    const focused = document.activeElement;
    if (rejoin) rejoin.hidden = !canRejoin;
    talk.hidden = isLive ? call.hasMicrophone || call.textOnly : canRejoin;
    mute.hidden = !(isLive && call.hasMicrophone);
    mute.ariaPressed = String(isLive && call.muted);
    hangUp.hidden = !isLive && (!canRejoin || this.isDialling);
    // When the button that had the keyboard goes, the one that took its place gets it.
    if (focused?.hidden) [rejoin, mute, talk, hangUp].find((each) => each && !each.hidden)?.focus();
  }

  async #dial(options) {
    const { reach, render, onCall, onEnded } = this.#page;
    const call = (this.call = await reach(options).catch((error) => {
      if (options.microphone !== false || error.code !== "audio_blocked") throw error;
      return reach({ textOnly: true });
    }));
    call.on("state", render);
    call.on("error", render);
    call.on("ended", ({ reason }) => onEnded(ENDINGS[reason] ?? ""));
    this.#showLevel(call);
    await onCall(call);
  }

  #showLevel(call) {
    const { state, levels } = call;
    const level = state === "speaking" ? levels.speaker : levels.microphone;
    const isSilent = state === "ended" || state === "paused";
    this.#page.level.style.setProperty("--level", isSilent ? 0 : level.toFixed(2));
    if (state !== "ended") requestAnimationFrame(() => this.#showLevel(call));
  }
}
