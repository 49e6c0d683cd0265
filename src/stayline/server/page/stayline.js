// Stayline's browser client. docs/browser.md describes what is public: `connect`, the call that
// it returns, and `StaylineError`. It is one file with no imports, so that it can be copied.

const MAX_SAMPLE_RATE = 48_000;
const HEADER_BYTES = 12;
const JOIN_MS = 120_000; // Joining starts a session, which may have to load its models.
const READY_MS = 30_000;
const AUDIO_START_MS = 5_000;
const JITTER_S = 0.04; // The head start that playback gives the network.
const MAX_UNSENT_BYTES = 2 ** 21; // About 20 s of microphone. The network is gone by then.
const GAP_MS = 250; // A shorter silence in a turn does not count as thinking.
const FILE_MS = 120_000;
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/;

/** Its `code` is stable. Its message names the cause and the fix. */
export class StaylineError extends Error {
  name = "StaylineError";

  constructor(code, message, options) {
    super(message, options);
    this.code = code;
  }
}

/** Starts or joins a call. Call it from a click or a key press, or the browser allows no sound. */
export async function connect({
  token,
  agent,
  microphone = true,
  textOnly = false,
  tools = {},
  after,
  url = new URL(".", import.meta.url),
} = {}) {
  if (typeof token !== "string" || !/^[ -~]+$/.test(token)) {
    throw new StaylineError("unauthorized", "That is not a key or a token. Copy it again, whole.");
  }
  const server = new URL(String(url).replace(/\/?$/, "/"), location.href);
  const devices = textOnly ? null : new Devices();
  try {
    // The devices come first, so that a refused microphone leaves no session behind.
    if (microphone) await devices?.microphone.open();
    await devices?.start();
    const seat = await join(server, token, { agent, text_only: textOnly });
    const link = new Link(server, seat);
    const ready = await link.open({
      audio_in: devices?.format,
      audio_out: devices?.format,
      reports_playback: true,
      tools: Object.keys(tools),
      after,
    });
    // Nothing waits from here on, so listeners added straight after `connect` miss no event.
    if (ready.text_only) devices?.close();
    return new Call(link, ready, ready.text_only ? null : devices, tools);
  } catch (error) {
    devices?.close();
    throw error;
  }
}

class Call {
  #link;
  #devices;
  #tools;
  #sessionId;
  #epoch;
  #listeners = new Map();
  #toolCallsSeen = new Set();
  #captions = []; // Clauses whose audio has not begun.
  #state = "listening";
  #muted = false;
  #inTurn = false;
  #userSpeaking = false;
  #paused;
  #replayedUntil;

  constructor(link, ready, devices, tools) {
    this.#link = link;
    this.#devices = devices;
    this.#tools = tools;
    this.#sessionId = ready.session_id;
    this.#epoch = ready.epoch;
    this.#paused = ready.status === "paused";
    this.#replayedUntil = ready.last_seq;
    this.#updateState();
    link.onEvent = (event) => this.#receive(event);
    link.onAudio = (chunk) => this.#play(chunk);
    link.onClose = (reason) => this.#end(reason);
    if (devices) {
      devices.microphone.onFrame = (frame) => link.sendAudio(frame);
      devices.microphone.onLost = (problem) => this.#emit({ type: "error", ...problem });
      devices.speaker.onProgress = (position) => this.#played(position);
    }
  }

  get sessionId() {
    return this.#sessionId;
  }

  /** "listening", "thinking", "speaking", "paused" or "ended". */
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
      microphone: this.#devices?.microphone.meter.level ?? 0,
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

  /**
   * The content for a `file.shown` event: a `blob` to save and, for an image, an `imageUrl`.
   * A blob's URL has this page's origin, so one typed as SVG or HTML would run its scripts as ours
   * if it were opened in a tab. So the blob has no such type, and an image is a `data:` URL.
   */
  async fetchFile({ file_id, media_type }, { token } = {}) {
    const bytes = await this.#link.download(file_id, token);
    const imageUrl = IMAGE_TYPE.test(media_type) ? await dataUrl(bytes, media_type) : null;
    return { blob: new Blob([bytes], { type: "application/octet-stream" }), imageUrl };
  }

  hangUp() {
    this.#devices?.speaker.clear(); // Its last report decides what the history keeps.
    this.#link.close("hung_up");
  }

  #receive(event) {
    switch (event.type) {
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
        if (event.seq <= this.#replayedUntil) break;
        this.#paused = event.status === "paused" || (this.#paused && event.status !== "running");
        this.#updateState();
        break;
      case "tool.call":
        this.#runTool(event);
        break;
    }
    this.#emit(event);
  }

  #play(chunk) {
    if (chunk.epoch < this.#epoch) return;
    this.#epoch = chunk.epoch;
    this.#devices?.speaker.play(chunk);
    this.#updateState();
  }

  #played({ reply, playedMs }) {
    this.#link.send({ type: "playback", reply, played_ms: playedMs });
    this.#releaseCaptions();
    if (!this.#devices.speaker.isPlaying) setTimeout(() => this.#updateState(), GAP_MS);
  }

  #releaseCaptions() {
    const position = this.#devices?.speaker.position;
    const isDue = ({ reply, start_ms }) =>
      this.textOnly || (position?.reply === reply && position.playedMs > start_ms);
    const due = this.#captions.filter(isDue);
    this.#captions = this.#captions.filter((clause) => !isDue(clause));
    for (const { reply, text } of due) this.#emit({ type: "caption", reply, text });
  }

  async #runTool({ call_id, name, arguments: args }) {
    if (this.#toolCallsSeen.has(call_id)) return;
    this.#toolCallsSeen.add(call_id);
    let outcome;
    try {
      // A result that JSON cannot hold fails here, as the tool's own error.
      const json = JSON.stringify(await this.#tools[name](args, { callId: call_id }));
      outcome = { result: JSON.parse(json ?? "null") };
    } catch (error) {
      outcome = { result: String(error?.message ?? error), is_error: true };
    }
    this.#link.send({ type: "tool_result", call_id, ...outcome });
  }

  #updateState() {
    if (this.#state === "ended") return;
    if (this.#paused) this.#setState("paused");
    else if (this.#devices?.speaker.isPlaying) this.#setState("speaking");
    else this.#setState(this.#inTurn && !this.#userSpeaking ? "thinking" : "listening");
  }

  #setState(state) {
    if (state === this.#state) return;
    this.#state = state;
    this.#emit({ type: "state", state });
  }

  #end(reason) {
    this.#devices?.close();
    this.#setState("ended");
    this.#emit({ type: "ended", reason });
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

// The server

/** Trades a key or token for a seat: a session's id, and the token of its caller. */
async function join(server, token, request) {
  let response;
  try {
    response = await fetch(new URL("api/v1/join", server), {
      method: "POST",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(JOIN_MS),
    });
  } catch (cause) {
    if (cause.name === "TypeError" && (await refusesThisOrigin(server))) {
      throw new StaylineError(
        "origin_not_allowed",
        `Pages at ${location.origin} may not use ${server.origin}. ` +
          "Add this page's origin to allowed_origins in the server's config file.",
      );
    }
    throw unreachable(server, cause);
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body?.session_id) return body;
  throw refusal(server, response, body);
}

function refusal(server, response, body) {
  if (body?.error?.code) return new StaylineError(body.error.code, body.error.message);
  return new StaylineError(
    "unreachable",
    `${server} answered with HTTP ${response.status}, and not as Stayline does. ` +
      "Check the address, and any proxy in front of it.",
  );
}

/** A browser reports a refused origin and a dead server alike. An opaque request tells which. */
async function refusesThisOrigin(server) {
  if (server.origin === location.origin) return false;
  const opaque = { mode: "no-cors", cache: "no-store", signal: AbortSignal.timeout(READY_MS) };
  return Boolean(await fetch(new URL("healthz", server), opaque).catch(() => null));
}

function unreachable(server, cause) {
  const message = `Cannot reach ${server.origin}. Check that Stayline runs there, and your network.`;
  return new StaylineError("unreachable", message, { cause });
}

function callEnded() {
  return new StaylineError("ended", "The call has ended. Start another.");
}

/** One socket to one session. It knows the wire format, and nothing of devices or the call. */
class Link {
  onEvent = () => {};
  onAudio = () => {};
  onClose = () => {};

  #server;
  #seat;
  #socket = null;
  #opening = null; // The promise of `open`, until it settles.
  #unanswered = new Map(); // The promises of commands, by id.

  constructor(server, seat) {
    this.#server = server;
    this.#seat = seat;
  }

  /** Resolves to the `ready` event. */
  open(hello) {
    const address = new URL(`api/v1/sessions/${this.#seat.session_id}/socket`, this.#server);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(address, ["bearer", this.#seat.token]));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.send({ type: "hello", ...hello });
    socket.onclose = () => this.close("lost");
    socket.onmessage = ({ data }) =>
      typeof data === "string" ? this.#receive(JSON.parse(data)) : this.onAudio(unpack(data));
    const deadline = setTimeout(() => this.close("lost"), READY_MS);
    const ready = new Promise((resolve, reject) => (this.#opening = { resolve, reject }));
    return ready.finally(() => clearTimeout(deadline));
  }

  send(message) {
    // The server refuses half an emoji, which cutting a string can leave.
    const mended = (_, value) => value?.toWellFormed?.() ?? value;
    if (this.#isOpen) this.#socket.send(JSON.stringify(message, mended));
  }

  sendAudio(frame) {
    if (!this.#isOpen) return;
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) this.close("lost");
    else this.#socket.send(frame);
  }

  /** Resolves when the server acknowledges the command. */
  command(command) {
    if (!this.#isOpen) return Promise.reject(callEnded());
    const id = `cmd_${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
    return new Promise((resolve, reject) => {
      this.#unanswered.set(id, { resolve, reject });
      this.send({ ...command, id });
    });
  }

  /** It needs no socket, so it works after the call has ended too. */
  async download(fileId, token = this.#seat.token) {
    const path = `api/v1/sessions/${this.#seat.session_id}/shown/${encodeURIComponent(fileId)}`;
    let response;
    try {
      response = await fetch(new URL(path, this.#server), {
        headers: { Authorization: `Bearer ${token}` },
        signal: AbortSignal.timeout(FILE_MS),
      });
      if (response.ok) return await response.arrayBuffer();
    } catch (cause) {
      throw unreachable(this.#server, cause);
    }
    throw refusal(this.#server, response, await response.json().catch(() => null));
  }

  close(reason) {
    const socket = this.#socket;
    if (!socket) return;
    this.#socket = socket.onopen = socket.onclose = socket.onmessage = null;
    socket.close();
    const message =
      `${this.#server.origin} answers, but its WebSocket did not open. ` +
      "Check that any proxy in front of it passes WebSockets on.";
    this.#opening?.reject(new StaylineError("unreachable", message));
    for (const { reject } of this.#unanswered.values()) reject(callEnded());
    this.#unanswered.clear();
    this.onClose(reason);
  }

  get #isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  #receive(event) {
    switch (event.type) {
      case "ready":
        this.#opening.resolve(event);
        this.#opening = null;
        break;
      case "ack":
        this.#take(event.id)?.resolve();
        break;
      case "rejected": {
        const { code, message } = event;
        const waiting = this.#opening ?? this.#take(event.id);
        if (waiting) waiting.reject(new StaylineError(code, message));
        else this.onEvent({ type: "error", code, message });
        break;
      }
      case "closed":
        this.close(event.reason);
        break;
      default:
        this.onEvent(event);
    }
  }

  #take(id) {
    const waiting = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    return waiting;
  }
}

function unpack(frame) {
  const header = new DataView(frame);
  const [epoch, reply, offsetMs] = [0, 4, 8].map((at) => header.getUint32(at, true));
  return { epoch, reply, offsetMs, samples: new Int16Array(frame, HEADER_BYTES) };
}

// The devices

/**
 * Both devices run at the hardware's own rate, and the server resamples. Firefox cannot join a
 * microphone to a context of another rate, and chunks that a browser resamples click at the seams.
 */
class Devices {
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
    const deadline = new Promise((resolve) => setTimeout(resolve, AUDIO_START_MS));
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

class Microphone {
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

/** Plays chunks end to end on the audio clock. It needs no worklet, so it works over plain HTTP. */
class Speaker {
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

  #report({ reply, offsetMs }, seconds) {
    this.position = { reply, playedMs: offsetMs + Math.round(seconds * 1000) };
    this.onProgress(this.position);
  }
}

class Meter {
  #samples = new Float32Array(1024);

  constructor(context) {
    this.node = new AnalyserNode(context, { fftSize: this.#samples.length });
  }

  /** 0 at -60 dBFS and below, and 1 at full scale. */
  get level() {
    if (this.node.context.state !== "running") return 0;
    this.node.getFloatTimeDomainData(this.#samples);
    const power = this.#samples.reduce((sum, sample) => sum + sample ** 2, 0) / this.#samples.length;
    return Math.max(0, Math.min(1, 1 + Math.log10(power) / 6));
  }
}
