// The talk page. It uses only the public API of stayline.js.

import { connect, rememberedCall } from "../stayline.js";
import { CallControl } from "./call_control.js";
import "./clicks.js";
import { showTranscript } from "./transcript.js";

const STORAGE_KEY = "stayline.access";
const BLIP_MS = 1_000; // A shorter outage, such as a deploy, needs no explaining.

const $ = (id) => document.getElementById(id);

let access = new URLSearchParams(); // `token`, and maybe `agent`.
let outage = null; // The timer that explains it.

const control = new CallControl({ reach, onCall, onEnded: showProblem, render, level: $("level") });

function hangUp() {
  control.call?.hangUp();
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

function onCall(call) {
  showTranscript($("transcript"), call);
  call.on("state", explainOutage);
}

/** With no click the browser may allow no sound. Then the page offers Rejoin. */
async function rejoinUnasked() {
  try {
    await control.ensureCall();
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

function render() {
  const signedIn = Boolean(access.get("token"));
  const { call, isDialling } = control;
  const waiting = control.isLive ? null : rememberedCall();
  const state = waiting && !isDialling ? "not connected" : control.status;
  const status = state[0].toUpperCase() + state.slice(1);
  $("sign-in").hidden = signedIn;
  $("dock").hidden = $("transcript").hidden = !signedIn;
  $("welcome").hidden = !signedIn || call !== null || waiting !== null;
  $("waiting").hidden = !signedIn || call !== null || !waiting || isDialling;
  $("agent").textContent = access.get("agent") ?? "";
  $("session").textContent = (waiting ?? call)?.sessionId ?? "";
  if ($("status").textContent !== status) $("status").textContent = status;
  $("level").dataset.state = isDialling ? "thinking" : (call?.state ?? "ended");
  $("talk").disabled = !isSecureContext;
  $("send").disabled = call?.state === "paused";
  $("paused").hidden = call?.state !== "paused";
  const [rejoin, mute, talk, hangUp] = ["rejoin", "mute", "talk", "hang-up"].map($);
  control.showButtons({ rejoin, mute, talk, hangUp }, waiting !== null);
}

$("talk").onclick = () => attempt(() => control.speak());
$("mute").onclick = () => control.toggleMute();
$("rejoin").onclick = () => attempt(() => control.ensureCall());
$("hang-up").onclick = hangUp;

$("compose").onsubmit = (event) => {
  event.preventDefault();
  if (!$("text").value.trim()) return;
  $("scroller").scrollTop = 0; // It scrolls from the bottom, so this is the newest line.
  attempt(() => control.send($("text")));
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
