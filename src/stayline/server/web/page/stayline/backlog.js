const MOST_MS = 50_000; // The server takes a minute at once.

/** The microphone's audio that the server may yet lose, with each `end_turn` in its place. */
export class Backlog {
  messages = [];
  #sampleRate;
  #from = 0; // These three are places in all the samples so far.
  #sent = 0;
  #until = 0;
  #isPinned = false;

  constructor(sampleRate) {
    this.#sampleRate = sampleRate;
  }

  /** Where it starts, in milliseconds, for a hello. It goes on starting there until `unpin`. */
  pin() {
    this.#isPinned = true;
    return Math.floor(this.#ms(this.#from));
  }

  unpin() {
    this.#isPinned = false;
    this.#trim();
  }

  /** Takes a frame of samples, or a command. */
  add(message) {
    this.messages.push(message);
    this.#until += sizeOf(message);
    if (!this.#isPinned) this.#trim();
  }

  markSent() {
    this.#sent = this.#until;
  }

  /** The server needs nothing from before this point. */
  letGo(untilMs) {
    while (this.messages.length && this.#ms(this.#from + sizeOf(this.messages[0])) <= untilMs) {
      this.#from += sizeOf(this.messages.shift());
    }
  }

  /** In a long outage the quiet goes, so that words from its start are still answered. */
  #trim() {
    while (this.#ms(this.#until - this.#from) > MOST_MS) {
      const seconds = this.#unsentSeconds();
      if (seconds.length < 2) return this.letGo(this.#ms(this.#until) - MOST_MS);
      const { frames, size } = seconds.reduce((a, b) => (b.peak < a.peak ? b : a));
      this.messages = this.messages.filter((message) => !frames.has(message));
      this.#until -= size;
    }
  }

  /** The server has counted none of these, so any can be left out. */
  #unsentSeconds() {
    const seconds = [];
    let end = this.#from;
    let second = null;
    for (const frame of this.messages.filter(sizeOf)) {
      if ((end += frame.length) <= this.#sent) continue;
      second ??= { frames: new Set(), size: 0, peak: 0 };
      second.frames.add(frame);
      second.size += frame.length;
      for (const sample of frame) second.peak = Math.max(second.peak, Math.abs(sample));
      if (second.size >= this.#sampleRate) {
        seconds.push(second);
        second = null;
      }
    }
    return seconds;
  }

  #ms(samples) {
    return (samples * 1000) / this.#sampleRate;
  }
}

const sizeOf = (message) => message.length ?? 0;
