// What a tab keeps of its call, so as to rejoin it after a reload.

const KEY = "stayline.call";
const VERSION = 1;

export function remember(call) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ version: VERSION, ...call }));
  } catch {
    // With storage blocked or full, the call lasts until the page reloads.
  }
}

export function recall() {
  try {
    const call = JSON.parse(sessionStorage.getItem(KEY));
    return call?.version === VERSION ? call : null;
  } catch {
    return null;
  }
}

/** A later call may have taken its place, and that one stays. */
export function forget(sessionId) {
  if (recall()?.seat.sessionId === sessionId) sessionStorage.removeItem(KEY);
}
