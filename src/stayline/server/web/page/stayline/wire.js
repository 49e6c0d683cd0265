import { StaylineError } from "./errors.js";

const HEADER_BYTES = 12;
const MAX_MESSAGE_BYTES = 2 ** 22; // The server closes a socket that sends more.
const MAX_UNSENT_BYTES = 2 ** 23; // More than a whole backlog of audio. The network is gone.
const PULSE_MS = 400;
const TICK_MS = 500;
const SILENCE_MS = 2_000;
const HANG_UP = 1000;
const DROP = 4000; // At any code but a hang-up's, the session waits for its caller.

/** One socket. It knows the wire format, and gives itself up when the server goes silent. */
export class Wire {
  onEvent = () => {};
  onAudio = () => {};
  onLost = () => {};

  #socket;
  #watchdog;
  #limitMs;
  #quietMs = 0;

  /** `greeting` gives the hello. The server has `answerMs` to open, and as long to answer it. */
  constructor({ socketUrl, token }, greeting, answerMs) {
    const socket = (this.#socket = new WebSocket(socketUrl, ["bearer", token]));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.#quietMs = 0;
      this.send({ type: "hello", pulse_ms: PULSE_MS, ...greeting() });
    };
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = () => this.drop();
    this.#limitMs = answerMs;
    // Ticks are counted, and the clock is not read. A hidden, busy or sleeping page runs a timer
    // late, perhaps ahead of the messages that came meanwhile, and that is still only one tick.
    this.#watchdog = setInterval(() => {
      if ((this.#quietMs += TICK_MS) >= this.#limitMs) this.drop();
    }, TICK_MS);
  }

  /** Takes a message, or a frame of samples. */
  send(message) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) this.drop();
    else this.#socket.send(ArrayBuffer.isView(message) ? message : encode(message));
  }

  drop() {
    if (!this.#socket) return;
    this.#close(DROP);
    this.onLost();
  }

  hangUp() {
    if (this.#socket) this.#close(HANG_UP);
  }

  #close(code) {
    const socket = this.#socket;
    this.#socket = socket.onopen = socket.onclose = socket.onmessage = null;
    clearInterval(this.#watchdog);
    socket.close(code);
  }

  #receive(data) {
    this.#quietMs = 0;
    if (typeof data !== "string") return this.onAudio(unpack(data));
    const event = JSON.parse(data);
    if (event.type === "pulse") this.#limitMs = SILENCE_MS;
    this.onEvent(event);
  }
}

/** Or it would close every socket that it was sent again on. */
export function checkSize(message) {
  if (new Blob([encode(message)]).size <= MAX_MESSAGE_BYTES) return;
  const limit = `${MAX_MESSAGE_BYTES >> 20} MiB`;
  throw new StaylineError("invalid_request", `That is over ${limit}. Send less.`);
}

function encode(message) {
  // The server refuses half an emoji, which cutting a string can leave.
  return JSON.stringify(message, (_, value) => value?.toWellFormed?.() ?? value);
}

function unpack(frame) {
  const header = new DataView(frame);
  const [epoch, reply, offsetMs] = [0, 4, 8].map((at) => header.getUint32(at, true));
  return { epoch, reply, offsetMs, samples: new Int16Array(frame, HEADER_BYTES) };
}
