const MOST_MS = 50_000; // The server takes a minute at once.

/** The microphone's audio that the server may yet lose, with each `end_turn` in its place. */
export class Backlog {
  #sampleRate;
  #entries = []; // Each has its message, and where it ends in all the samples so far.
  #from = 0;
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

  get messages() {
    return this.#entries.map(({ message }) => message);
  }

  /** Takes a frame of samples, or a command. */
  add(message) {
    this.#until += message.length ?? 0;
    this.#entries.push({ message, end: this.#until });
    if (!this.#isPinned) this.#trim();
  }

  /** The server needs nothing from before this point. */
  letGo(untilMs) {
    while (this.#entries.length && this.#ms(this.#entries[0].end) <= untilMs) {
      this.#from = this.#entries.shift().end;
    }
  }

  #trim() {
    this.letGo(this.#ms(this.#until) - MOST_MS);
  }

  #ms(samples) {
    return (samples * 1000) / this.#sampleRate;
  }
}
