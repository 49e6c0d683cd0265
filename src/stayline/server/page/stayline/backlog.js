const MOST_MS = 50_000; // The server takes a minute at once.
const REMAINDER_MS = 100; // It judges whole windows, so it stops just short of a turn's end.

/** The microphone's audio that the server may yet lose, with each `end_turn` in its place. */
export class Backlog {
  #sampleRate;
  #entries = []; // Each has its message, and where it ends in all the samples so far.
  #from = 0;
  #until = 0;

  constructor(sampleRate) {
    this.#sampleRate = sampleRate;
  }

  get fromMs() {
    return Math.floor(this.#ms(this.#from));
  }

  get messages() {
    return this.#entries.map(({ message }) => message);
  }

  /** Takes a frame of samples, or a command. */
  add(message) {
    this.#until += message.length ?? 0;
    this.#entries.push({ message, end: this.#until });
    this.#letGo(this.#ms(this.#until) - MOST_MS);
  }

  /** The server needs nothing from before this point. */
  heard(untilMs) {
    this.#letGo(untilMs);
    // The end of a turn that has been heard, if it were sent again, could cut the next one short.
    this.#entries = this.#entries.filter(
      ({ message, end }) => !message.type || this.#ms(end) > untilMs + REMAINDER_MS,
    );
  }

  #letGo(untilMs) {
    while (this.#entries.length && this.#ms(this.#entries[0].end) <= untilMs) {
      this.#from = this.#entries.shift().end;
    }
  }

  #ms(samples) {
    return (samples * 1000) / this.#sampleRate;
  }
}
