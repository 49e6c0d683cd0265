// The talk page. It uses only the public API of stayline.js.

import { connect } from "../stayline.js";
import { Transcript } from "./transcript.js";

const STORAGE_KEY = "stayline.access";
const STATES = {
  listening: "Listening",
  thinking: "Thinking",
  speaking: "Speaking",
  paused: "Paused",
};
const ENDINGS = {
  stopped: "The session was stopped.",
  deleted: "The session was deleted.",
  displaced: "This call was picked up somewhere else.",
  moved: "The server handed this session on. Call again.",
  lost: "The connection was lost. Check the server and your network, and call again.",
};

const $ = (id) => document.getElementById(id);

let access = new URLSearchParams(); // `token`, and maybe `agent`.
let call = null; // The latest, which may have ended.
let dialling = null; // The promise of a call that is on its way.

const isLive = () => call !== null && call.state !== "ended";

function setAccess(params) {
  call?.hangUp();
  access = new URLSearchParams(params);
  try {
    sessionStorage.setItem(STORAGE_KEY, access);
  } catch {
    // With storage blocked, the token lasts until the page reloads.
  }
  render();
  $(access.get("token") ? (isSecureContext ? "talk" : "text") : "token").focus();
}

function storedAccess() {
  try {
    return sessionStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return "";
  }
}

/** Takes the token out of the address bar, where it could be seen, copied or bookmarked. */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  showProblem("");
  const kept = given.has("token") ? [] : new URLSearchParams(storedAccess());
  setAccess(Object.fromEntries([...kept, ...given]));
}

async function dial(microphone) {
  const options = { token: access.get("token"), agent: access.get("agent") || undefined, after: 0 };
  call = await connect({ ...options, microphone }).catch((error) => {
    if (microphone || error.code !== "audio_blocked") throw error;
    return connect({ ...options, textOnly: true });
  });
  new Transcript($("transcript"), call);
  call.on("state", render);
  call.on("error", render);
  call.on("ended", ({ reason }) => showProblem(ENDINGS[reason] ?? ""));
  showLevel(call);
}

async function ensureCall({ microphone }) {
  if (isLive()) return;
  dialling ??= dial(microphone).finally(() => (dialling = null));
  render();
  await dialling;
}

/** Runs what the user asked for, and says so if it fails. */
async function attempt(action) {
  showProblem("");
  try {
    await action();
  } catch (error) {
    if (error.code === "unauthorized") {
      access.delete("token");
      setAccess(access);
    }
    showProblem(error.message);
  }
  render();
}

function showProblem(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

function status() {
  if (dialling) return "Connecting";
  if (!isLive()) return call ? "Call ended" : "Ready";
  if (call.state !== "listening") return STATES[call.state];
  if (!call.hasMicrophone) return "Connected";
  return call.muted ? "Muted" : STATES.listening;
}

function render() {
  const signedIn = Boolean(access.get("token"));
  const live = isLive();
  const focused = document.activeElement;
  $("sign-in").hidden = signedIn;
  $("dock").hidden = $("transcript").hidden = !signedIn;
  $("welcome").hidden = !signedIn || call !== null;
  $("agent").textContent = access.get("agent") ?? "";
  $("session").textContent = call?.sessionId ?? "";
  if ($("status").textContent !== status()) $("status").textContent = status();
  $("level").dataset.state = dialling ? "thinking" : (call?.state ?? "ended");
  $("talk").hidden = live && (call.hasMicrophone || call.textOnly);
  $("talk").disabled = !isSecureContext;
  $("mute").hidden = !(live && call.hasMicrophone);
  $("mute").ariaPressed = String(live && call.muted);
  $("hang-up").hidden = !live;
  $("send").disabled = call?.state === "paused";
  $("paused").hidden = call?.state !== "paused";
  // When the button that had the keyboard goes, the one that took its place gets it.
  if (focused?.hidden) [$("mute"), $("talk"), $("hang-up")].find((b) => !b.hidden)?.focus();
}

function showLevel(shown) {
  const { microphone, speaker } = shown.levels;
  const ended = shown.state === "ended";
  const level = shown.state === "speaking" ? speaker : microphone;
  $("level").style.setProperty("--level", ended || shown.state === "paused" ? 0 : level.toFixed(2));
  if (!ended) requestAnimationFrame(() => showLevel(shown));
}

$("talk").onclick = () =>
  attempt(async () => {
    await ensureCall({ microphone: true });
    if (!call.textOnly) await call.startMicrophone();
  });

$("mute").onclick = () => {
  call.muted = !call.muted;
  render();
};

$("hang-up").onclick = () => call.hangUp();

$("compose").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value.trim();
  if (!text) return;
  $("text").value = "";
  $("scroller").scrollTop = 0; // It scrolls from the bottom, so this is the newest line.
  attempt(async () => {
    try {
      await ensureCall({ microphone: false });
      render();
      await call.sendText(text);
    } catch (error) {
      $("text").value ||= text;
      throw error;
    }
  });
};

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const pasted = $("token").value.trim();
  $("token").value = "";
  showProblem("");
  access.set("token", pasted);
  setAccess(pasted.match(/^https?:[^#]*#(.*token=.*)/)?.[1] ?? access);
};

const port = location.port || 80;
$("tunnel").textContent = `ssh -L ${location.port || 8470}:localhost:${port} ${location.hostname}`;
$("insecure").hidden = isSecureContext;
addEventListener("hashchange", readAddress);
addEventListener("pagehide", () => call?.hangUp());
readAddress();
