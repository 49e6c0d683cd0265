import { callEnded, StaylineError } from "./errors.js";
import { Meter } from "./meter.js";

// This runs on the audio thread. With no input it sends silence, which lets the user's turn end.
const CAPTURE_WORKLET = `
registerProcessor("stayline-capture", class extends AudioWorkletProcessor {
  constructor({ processorOptions: { stride } }) {
    super();
    this.stride = stride;
    this.frame = new Int16Array(Math.round(sampleRate / stride / 50)); // 20 ms
    this.filled = this.summed = this.sum = 0;
  }

  process([[samples = new Float32Array(128)]]) {
    for (const sample of samples) {
      this.sum += sample;
      if (++this.summed < this.stride) continue;
      this.frame[this.filled++] = Math.max(-1, Math.min(1, this.sum / this.stride)) * 32767;
      this.summed = this.sum = 0;
      if (this.filled < this.frame.length) continue;
      this.port.postMessage(this.frame);
      this.filled = 0;
    }
    return true;
  }
});`;

export class Microphone {
  onFrame = () => {};
  onLost = () => {};

  #context;
  #stride;
  #capture = null;
  #source = null;
  #opening = null;
  #muted = false;

  constructor(context, stride) {
    this.#context = context;
    this.#stride = stride;
    this.meter = new Meter(context);
  }

  get isOpen() {
    return this.#source !== null;
  }

  async open() {
    if (this.isOpen) return;
    await (this.#opening ??= this.#open().finally(() => (this.#opening = null)));
  }

  /** A muted microphone gives silence, so a turn that was under way still ends. */
  mute(muted) {
    this.#muted = muted;
    for (const track of this.#source?.mediaStream.getTracks() ?? []) track.enabled = !muted;
  }

  close() {
    for (const track of this.#source?.mediaStream.getTracks() ?? []) track.stop();
    this.#source?.disconnect();
    this.#source = null;
  }

  async #open() {
    const stream = await askForMicrophone();
    try {
      this.#capture ??= await this.#startCapture();
      if (this.#context.state === "closed") throw callEnded();
    } catch (error) {
      for (const track of stream.getTracks()) track.stop();
      throw error;
    }
    this.#source = this.#context.createMediaStreamSource(stream);
    this.#source.connect(this.meter.node).connect(this.#capture);
    this.mute(this.#muted);
    stream.getAudioTracks()[0].onended = () => {
      this.close();
      const message = "The microphone was unplugged or withdrawn. Check it, and turn it on again.";
      this.onLost({ code: "no_microphone", message });
    };
  }

  async #startCapture() {
    // A blob has the page's own origin, wherever this file came from.
    const module = URL.createObjectURL(new Blob([CAPTURE_WORKLET], { type: "text/javascript" }));
    try {
      await this.#context.audioWorklet.addModule(module);
    } catch (cause) {
      if (this.#context.state === "closed") throw callEnded();
      const message =
        "The microphone's worklet did not load. Allow blob: in the script-src of this page's " +
        "Content-Security-Policy.";
      throw new StaylineError("audio_blocked", message, { cause });
    } finally {
      URL.revokeObjectURL(module);
    }
    const capture = new AudioWorkletNode(this.#context, "stayline-capture", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { stride: this.#stride },
    });
    capture.port.onmessage = ({ data }) => this.onFrame(data);
    capture.connect(this.#context.destination); // It is silent. Safari runs only what is connected.
    return capture;
  }
}

async function askForMicrophone() {
  if (!isSecureContext) {
    throw new StaylineError(
      "insecure_origin",
      `Browsers block the microphone at ${location.origin}, since it is neither HTTPS nor ` +
        "localhost. Serve this page over HTTPS, or open it at localhost.",
    );
  }
  try {
    const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true };
    return await navigator.mediaDevices.getUserMedia({ audio });
  } catch (cause) {
    if (["NotAllowedError", "SecurityError"].includes(cause.name)) {
      const message =
        "The microphone is not allowed. Allow it in this site's settings, beside the address bar, " +
        "and try again.";
      throw new StaylineError("microphone_denied", message, { cause });
    }
    const message =
      cause.name === "NotFoundError"
        ? "There is no microphone. Plug one in, and try again."
        : "The microphone would not start. Close other programs that use it, and try again.";
    throw new StaylineError("no_microphone", message, { cause });
  }
}
