// The API, and the key that opens it.

const STORAGE_KEY = "stayline.console.key";
const ROOT = new URL("../api/v1/", import.meta.url);
const ANSWER_MS = 60_000;
const FILE_MS = 600_000;

/** Fires `change` when the key is set or dropped. `detail` says why, if the server refused it. */
export const access = new EventTarget();

let key = "";
try {
  key = sessionStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // With storage blocked, the key lasts until the page reloads.
}

export const currentKey = () => key;

export function setKey(value, why = "") {
  key = value;
  try {
    if (key) sessionStorage.setItem(STORAGE_KEY, key);
    else sessionStorage.removeItem(STORAGE_KEY);
  } catch {
    // As above.
  }
  access.dispatchEvent(new CustomEvent("change", { detail: why }));
}

export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(query);
  return url;
}

/** Resolves to the answer's JSON, or to a blob. A failure has a `code` and a message to show. */
export async function request(path, { query, json, blob, signal, bearer = key, ...rest } = {}) {
  const deadline = AbortSignal.timeout(blob || rest.body ? FILE_MS : ANSWER_MS);
  let response, body;
  try {
    response = await fetch(address(path, query), {
      ...(json && { method: "POST", body: JSON.stringify(json) }),
      ...rest,
      headers: {
        Authorization: `Bearer ${bearer}`,
        ...(json && { "Content-Type": "application/json" }),
      },
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
    if (response.ok && blob) return await response.blob();
    body = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw failure(
      "unreachable",
      "The server does not answer. Check that it runs, and your network.",
    );
  }
  const answer = parsed(body);
  if (response.ok && answer) return answer;
  if (response.status === 401 && key && bearer === key) {
    setKey("", "The server no longer accepts that key. Paste another.");
  }
  const stranger = `The answer was HTTP ${response.status}, and not Stayline's. Check your proxy.`;
  throw failure(answer?.error?.code ?? "unreachable", answer?.error?.message ?? stranger);
}

/** One session's routes. `signal` ends every request that is made through it. */
export function sessionApi(id, signal) {
  const path = `sessions/${encodeURIComponent(id)}`;
  const ask = (rest, options) => request(rest ? `${path}/${rest}` : path, { signal, ...options });
  return {
    id,
    path,
    signal,
    ask,
    // Leaving the view must not take back what the operator has asked for.
    command: (type, fields) => ask("commands", { json: { type, ...fields }, signal: null }),
    operate: (name, json = {}) => ask(`workspace/${name.replace(".", "/")}`, { json }),
  };
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const failure = (code, message) => Object.assign(new Error(message), { code });

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
