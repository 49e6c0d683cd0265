// The talk page. It uses only the public API of stayline.js.

import { connect, rememberedCall } from "../stayline.js";
import "./clicks.js";
import { Transcript } from "./transcript.js";

const STORAGE_KEY = "stayline.access";
const BLIP_MS = 1_000; // A shorter outage, such as a deploy, needs no explaining.
const STATES = {
  listening: "Listening",
  thinking: "Thinking",
  speaking: "Speaking",
  paused: "Paused",
  reconnecting: "Reconnecting",
};
const ENDINGS = {
  stopped: "The session was stopped.",
  deleted: "The session was deleted.",
  displaced: "This call was picked up somewhere else.",
  lost: "The connection was lost. Check the server and your network, and rejoin.",
};

const $ = (id) => document.getElementById(id);

let access = new URLSearchParams(); // `token`, and maybe `agent`.
let call = null; // The latest, which may have ended.
let dialling = null; // The promise of a call that is on its way.
let outage = null; // The timer that explains it.

const isLive = () => call !== null && call.state !== "ended";

function hangUp() {
  call?.hangUp();
  rememberedCall()?.forget();
  showProblem("");
  render();
}

function setAccess(params) {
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
  if (given.has("token") || given.has("agent")) hangUp();
  const kept = given.has("token") ? [] : new URLSearchParams(storedAccess());
  setAccess(Object.fromEntries([...kept, ...given]));
}

/** Goes back to the call that this tab was in, or else starts one. */
function reach(options) {
  const fresh = { token: access.get("token"), agent: access.get("agent") || undefined };
  return (
    rememberedCall()?.rejoin(options) ?? connect({ ...fresh, after: 0, remember: true, ...options })
  );
}

async function dial(options) {
  call = await reach(options).catch((error) => {
    if (options.microphone !== false || error.code !== "audio_blocked") throw error;
    return reach({ textOnly: true });
  });
  new Transcript($("transcript"), call);
  call.on("state", render);
  call.on("state", explainOutage);
  call.on("error", render);
  call.on("ended", ({ reason }) => showProblem(ENDINGS[reason] ?? ""));
  showLevel(call);
}

async function ensureCall(options = {}) {
  if (dialling) await dialling.catch(() => {}); // It may have lacked only this click.
  if (isLive()) return;
  dialling ??= dial(options).finally(() => (dialling = null));
  render();
  await dialling;
}

/** With no click the browser may allow no sound. Then the page offers Rejoin. */
async function rejoinUnasked() {
  try {
    await ensureCall();
  } catch (error) {
    if (error.code !== "audio_blocked") throw error;
  }
}

function explainOutage({ state }) {
  clearTimeout(outage);
  $("outage").hidden = true;
  if (state === "reconnecting") outage = setTimeout(() => ($("outage").hidden = false), BLIP_MS);
}

/** Runs what the user asked for, and says so if it fails. */
async function attempt(action) {
  showProblem("");
  try {
    await action();
  } catch (error) {
    if (error.code === "unauthorized") {
      hangUp();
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
  if (!isLive() && rememberedCall()) return "Not connected";
  if (!isLive()) return call ? "Call ended" : "Ready";
  if (call.state !== "listening") return STATES[call.state];
  if (!call.hasMicrophone) return "Connected";
  return call.muted ? "Muted" : STATES.listening;
}

function render() {
  const signedIn = Boolean(access.get("token"));
  const live = isLive();
  const waiting = live ? null : rememberedCall();
  const focused = document.activeElement;
  $("sign-in").hidden = signedIn;
  $("dock").hidden = $("transcript").hidden = !signedIn;
  $("welcome").hidden = !signedIn || call !== null || waiting !== null;
  $("waiting").hidden = !signedIn || call !== null || !waiting || dialling !== null;
  $("agent").textContent = access.get("agent") ?? "";
  $("session").textContent = (waiting ?? call)?.sessionId ?? "";
  if ($("status").textContent !== status()) $("status").textContent = status();
  $("level").dataset.state = dialling ? "thinking" : (call?.state ?? "ended");
  $("rejoin").hidden = !waiting;
  $("talk").hidden = live ? call.hasMicrophone || call.textOnly : waiting !== null;
  $("talk").disabled = !isSecureContext;
  $("mute").hidden = !(live && call.hasMicrophone);
  $("mute").ariaPressed = String(live && call.muted);
  $("hang-up").hidden = !live && (!waiting || dialling !== null);
  $("send").disabled = call?.state === "paused";
  $("paused").hidden = call?.state !== "paused";
  // When the button that had the keyboard goes, the one that took its place gets it.
  const buttons = ["rejoin", "mute", "talk", "hang-up"].map($);
  if (focused?.hidden) buttons.find((button) => !button.hidden)?.focus();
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

$("rejoin").onclick = () => attempt(ensureCall);
$("hang-up").onclick = hangUp;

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
  hangUp();
  access.set("token", pasted);
  setAccess(pasted.match(/^https?:[^#]*#(.*token=.*)/)?.[1] ?? access);
};

const port = location.port || 80;
$("tunnel").textContent = `ssh -L ${location.port || 8470}:localhost:${port} ${location.hostname}`;
$("insecure").hidden = isSecureContext;
addEventListener("hashchange", readAddress);
readAddress();
if (access.get("token") && rememberedCall()) attempt(rejoinUnasked);
