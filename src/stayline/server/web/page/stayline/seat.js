import { StaylineError } from "./errors.js";

const JOIN_MS = 120_000; // Joining starts a session, which may have to load its models.
const FILE_MS = 120_000;
const ANSWER_MS = 10_000;

/** A session on a server, the tokens of its caller, and all that a caller asks over HTTP. */
export class Seat {
  #firstToken; // It may outlast the renewed ones, which are short.
  #getToken;

  constructor({ server, sessionId, token, firstToken = token }, getToken) {
    this.server = new URL(server);
    this.sessionId = sessionId;
    this.token = token;
    this.#firstToken = firstToken;
    this.#getToken = getToken;
  }

  /** Trades a key or a token for a seat. Any but a caller's token starts a session. */
  static async take(server, credential, request, getToken) {
    try {
      const { session_id, token } = await join(server, credential, request, JOIN_MS);
      return new Seat({ server, sessionId: session_id, token }, getToken);
    } catch (error) {
      if (error.cause?.name !== "TypeError" || !(await refusesThisOrigin(server))) throw error;
      throw new StaylineError(
        "origin_not_allowed",
        `Pages at ${location.origin} may not use ${server.origin}. ` +
          "Add this page's origin to allowed_origins in the server's config file.",
      );
    }
  }

  toJSON() {
    const { server, sessionId, token } = this;
    return { server, sessionId, token, firstToken: this.#firstToken };
  }

  get socketUrl() {
    const address = new URL(`api/v1/sessions/${this.sessionId}/socket`, this.server);
    address.protocol = address.protocol.replace("http", "ws");
    return address;
  }

  /** Resolves if the server answers and takes a token. A refused WebSocket never says why. */
  async confirm(timeoutMs = ANSWER_MS) {
    await this.#withToken(async (token) => {
      if ((await join(this.server, token, {}, timeoutMs)).session_id === this.sessionId) return;
      const message = `getToken must return a caller's token for session ${this.sessionId}.`;
      throw new StaylineError("unauthorized", message);
    });
    return this;
  }

  /** It needs no socket, so it works after the call has ended too. */
  download(fileId, token) {
    const path = `api/v1/sessions/${this.sessionId}/shown/${encodeURIComponent(fileId)}`;
    const get = (token) => ask(this.server, path, token, FILE_MS);
    return token ? get(token) : this.#withToken(get);
  }

  /** Tries the latest token, then the first, then a new one from the page. */
  async #withToken(request) {
    const latest = this.token;
    let refusal;
    for (const source of [() => latest, () => this.#firstToken, () => this.#newToken()]) {
      const token = await source();
      if (!token || (refusal && token === latest)) continue;
      try {
        const result = await request(token);
        if (refusal) this.token = token;
        return result;
      } catch (error) {
        if (error.code !== "unauthorized") throw error;
        refusal = error;
      }
    }
    throw refusal;
  }

  async #newToken() {
    const late = new Promise((_, reject) => {
      setTimeout(reject, ANSWER_MS, new Error("It took too long."));
    });
    try {
      return await Promise.race([late, (async () => this.#getToken?.(this.sessionId))()]);
    } catch (cause) {
      const message = `The token has expired, and getToken failed: ${cause?.message ?? cause}`;
      throw new StaylineError("unreachable", message, { cause });
    }
  }
}

async function join(server, token, request, timeoutMs) {
  const seat = parse(await ask(server, "api/v1/join", token, timeoutMs, request));
  if (!seat?.session_id) throw stranger(server, 200);
  return seat;
}

/** Resolves to the bytes of the answer. With `json` it is a POST. */
async function ask(server, path, token, timeoutMs, json) {
  let response, body;
  try {
    response = await fetch(new URL(path, server), {
      method: json ? "POST" : "GET",
      headers: {
        Authorization: `Bearer ${token}`,
        ...(json && { "Content-Type": "application/json" }),
      },
      body: JSON.stringify(json),
      signal: AbortSignal.timeout(timeoutMs),
    });
    body = await response.arrayBuffer();
  } catch (cause) {
    const message = `Cannot reach ${server.origin}. Check that Stayline runs there, and your network.`;
    throw new StaylineError("unreachable", message, { cause });
  }
  if (response.ok) return body;
  const error = parse(body)?.error;
  throw error?.code
    ? new StaylineError(error.code, error.message)
    : stranger(server, response.status);
}

function parse(bytes) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return null;
  }
}

function stranger(server, status) {
  return new StaylineError(
    "unreachable",
    `${server} answered with HTTP ${status}, and not as Stayline does. ` +
      "Check the address, and any proxy in front of it.",
  );
}

/** A browser reports a refused origin and a dead server alike. An opaque request tells which. */
async function refusesThisOrigin(server) {
  if (server.origin === location.origin) return false;
  const opaque = { mode: "no-cors", cache: "no-store", signal: AbortSignal.timeout(ANSWER_MS) };
  return Boolean(await fetch(new URL("healthz", server), opaque).catch(() => null));
}
