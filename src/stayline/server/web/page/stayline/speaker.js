import { Meter } from "./meter.js";

const JITTER_S = 0.04; // The head start that playback gives the network.

/** Plays chunks end to end on the audio clock. It needs no worklet, so it works over plain HTTP. */
export class Speaker {
  /** Called after each chunk and on `clear`. It uses no timer, which a hidden tab would slow. */
  onProgress = () => {};
  position = null;

  #context;
  #sampleRate;
  #queue = [];
  #freeAtFrame = 0; // In whole frames, so that rounding leaves no gap between chunks.

  constructor(context, sampleRate) {
    this.#context = context;
    this.#sampleRate = sampleRate;
    this.meter = new Meter(context);
    this.meter.node.connect(context.destination);
  }

  get isPlaying() {
    return this.#queue.length > 0;
  }

  /** Where it will be once all that it holds has played. */
  get destination() {
    const last = this.#queue.at(-1);
    return last ? positionIn(last, last.source.buffer.duration) : this.position;
  }

  play({ reply, offsetMs, samples }) {
    if (!samples.length) return;
    const context = this.#context;
    const buffer = context.createBuffer(1, samples.length, this.#sampleRate);
    buffer.getChannelData(0).set(Float32Array.from(samples, (sample) => sample / 32768));
    if (this.#freeAtFrame <= context.currentTime * context.sampleRate) {
      this.#freeAtFrame = Math.ceil((context.currentTime + JITTER_S) * context.sampleRate);
    }
    const source = new AudioBufferSourceNode(context, { buffer });
    const chunk = { source, reply, offsetMs, startsAt: this.#freeAtFrame / context.sampleRate };
    this.#freeAtFrame += Math.round(buffer.duration * context.sampleRate);
    this.#queue.push(chunk);
    source.onended = () => {
      source.disconnect();
      const index = this.#queue.indexOf(chunk);
      if (index < 0) return; // It was cleared.
      this.#queue.splice(0, index + 1);
      this.#report(chunk, buffer.duration);
    };
    source.connect(this.meter.node);
    source.start(chunk.startsAt);
  }

  /** Drops what has not played, and reports how far it got. */
  clear() {
    const now = this.#context.currentTime;
    const dropped = this.#queue.splice(0);
    this.#freeAtFrame = 0;
    for (const { source } of dropped) source.stop();
    const chunk = dropped.findLast(({ startsAt }) => startsAt <= now);
    if (chunk) this.#report(chunk, Math.min(now - chunk.startsAt, chunk.source.buffer.duration));
  }

  #report(chunk, seconds) {
    this.position = positionIn(chunk, seconds);
    this.onProgress(this.position);
  }
}

function positionIn({ reply, offsetMs }, seconds) {
  return { reply, played_ms: offsetMs + Math.round(seconds * 1000) };
}
