// Stayline's browser client. docs/guides/browser.md describes what is public: what this file exports, and
// the call that it returns. To serve a copy, take the folder stayline/ along with it.

import { Call } from "./stayline/call.js";
import { Devices } from "./stayline/devices.js";
import { StaylineError, ToolError } from "./stayline/errors.js";
import { Link } from "./stayline/link.js";
import { forget, recall } from "./stayline/memory.js";
import { Seat } from "./stayline/seat.js";

export { StaylineError, ToolError };

const GONE = ["unauthorized", "not_found", "wrong_state"];

/** Starts or joins a call. Call it from a click or a key press, or the browser allows no sound. */
export async function connect({
  token,
  agent,
  url = new URL(".", import.meta.url),
  ...options
} = {}) {
  if (typeof token !== "string" || !/^[ -~]+$/.test(token)) {
    throw new StaylineError("unauthorized", "That is not a key or a token. Copy it again, whole.");
  }
  const server = new URL(String(url).replace(/\/?$/, "/"), location.href);
  const request = { agent, text_only: options.textOnly ?? false };
  return open(() => Seat.take(server, token, request, options.getToken), options);
}

/** The call that this tab made with `remember` and did not finish, or null. */
export function rememberedCall() {
  const saved = recall();
  if (!saved) return null;
  const { sessionId } = saved.seat;
  return {
    sessionId,
    forget: () => forget(sessionId),
    async rejoin(options = {}) {
      const all = { ...saved.options, after: 0, remember: true, ...options };
      try {
        return await open(() => new Seat(saved.seat, options.getToken).confirm(), all, saved);
      } catch (cause) {
        if (!GONE.includes(cause.code)) throw cause;
        forget(sessionId);
        const message = "That call can no longer be rejoined. Start another.";
        throw new StaylineError("ended", message, { cause });
      }
    },
  };
}

async function open(takeSeat, options, saved = {}) {
  const { microphone = true, textOnly = false, tools = {}, reconnectTimeout = 120 } = options;
  if (typeof reconnectTimeout !== "number" || !(reconnectTimeout >= 0)) {
    const message = "reconnectTimeout must be a number of seconds, or 0 for no reconnecting.";
    throw new StaylineError("invalid_request", message);
  }
  const devices = textOnly ? null : new Devices();
  try {
    // The devices come first, so that a refused microphone leaves no session behind.
    if (microphone) await devices?.microphone.open();
    await devices?.start();
    const seat = await takeSeat();
    if (devices) devices.speaker.position = saved.position ?? null;
    const link = new Link(seat, {
      hello: {
        audio_in: devices?.format,
        audio_out: devices?.format,
        reports_playback: true,
        tools: Object.keys(tools),
        after: options.after,
      },
      // What has come will be played, so that is where a reply is to go on from.
      playback: () => devices?.speaker.destination,
      patienceMs: reconnectTimeout * 1000,
    });
    const ready = await link.open();
    // Nothing waits from here on, so listeners added straight after `connect` miss no event.
    if (ready.text_only) devices?.close();
    const call = new Call(seat, link, ready, ready.text_only ? null : devices, options);
    call.muted = saved.muted;
    for (const command of saved.unanswered ?? []) link.tell(command);
    return call;
  } catch (error) {
    devices?.close();
    throw error;
  }
}
