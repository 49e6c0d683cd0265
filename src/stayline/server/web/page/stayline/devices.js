import { StaylineError } from "./errors.js";
import { Microphone } from "./microphone.js";
import { Speaker } from "./speaker.js";

const MAX_SAMPLE_RATE = 48_000;
const START_MS = 5_000;
const START_UNASKED_MS = 1_000; // With no click it is likely to be refused, so that is said sooner.

/**
 * Both devices run at the hardware's own rate, and the server resamples. Firefox cannot join a
 * microphone to a context of another rate, and chunks that a browser resamples click at the seams.
 */
export class Devices {
  #context = new AudioContext({ latencyHint: "interactive" });

  constructor() {
    const context = this.#context;
    const stride = Math.ceil(context.sampleRate / MAX_SAMPLE_RATE); // 1, but for studio hardware.
    this.format = { encoding: "pcm16", sample_rate: Math.round(context.sampleRate / stride) };
    this.microphone = new Microphone(context, stride);
    this.speaker = new Speaker(context, this.format.sample_rate);
    // Safari starts a context only during the click, and stops it for a phone call.
    const resume = () => context.resume().catch(() => {});
    context.onstatechange = () => ["suspended", "interrupted"].includes(context.state) && resume();
    resume();
  }

  /** A browser that withholds sound leaves `resume` pending, and says nothing. */
  async start() {
    const waitMs = navigator.userActivation?.hasBeenActive === false ? START_UNASKED_MS : START_MS;
    const deadline = new Promise((resolve) => setTimeout(resolve, waitMs));
    await Promise.race([this.#context.resume().catch(() => {}), deadline]);
    if (this.#context.state !== "running") {
      throw new StaylineError(
        "audio_blocked",
        "The browser would not play sound. Start the call from a click or a key press, " +
          "and check that there is a speaker.",
      );
    }
  }

  close() {
    this.microphone.close();
    this.speaker.clear();
    if (this.#context.state !== "closed") this.#context.close();
  }
}
