// Talking to an agent, with its prompt at hand.

import { connect } from "../stayline.js";
import { currentKey, request, sessionApi } from "./api.js";
import { approvals } from "./approvals.js";
import { button, card, empty, fill, form, h, problemBox, styled } from "./dom.js";
import { follow } from "./feed.js";
import { promptEditor } from "./prompt.js";
import { Story } from "./story.js";
import { transcript } from "./transcript.js";

const ENDINGS = {
  stopped: "The session was stopped.",
  deleted: "The session was deleted.",
  displaced: "This call was picked up somewhere else.",
  lost: "The connection was lost. Check the server and your network.",
};

/** `onLive` is told whether there is a call. */
export function talkView(signal, onLive) {
  const problem = problemBox();
  const prompt = promptEditor();
  const picker = h("select", { ariaLabel: "Agent", onchange: choose });
  const welcome = empty(
    "Talk to your agent",
    "Press Talk and speak, or type. Cut in whenever you like.",
  );
  const stage = h("div.stage", welcome);
  const waiting = h("div.approvals");
  const level = h("span.level", { ariaHidden: "true" });
  const status = h("span.status", { role: "status" });
  const inspect = h("a", { hidden: true }, "Inspect this call");
  const talk = button("Talk", () => attempt(speak), { className: "primary" });
  const mute = button("Mute", toggleMute);
  const hangUp = button("Hang up", () => attempt(end), { className: "danger" });
  const input = h("input", {
    ariaLabel: "Message",
    placeholder: "Type a message",
    maxLength: 20_000,
  });
  let agents = [];
  let call = null; // The latest, which may have ended.
  let api = null; // Of its session.
  let dialling = null;
  let watching = null;
  let parts = []; // What shows the latest call.

  const isLive = () => call !== null && call.state !== "ended";
  const attempt = (action) => problem.attempt(action).then(render);

  async function listAgents() {
    ({ agents } = await request("agents", { signal }));
    fill(
      picker,
      agents.map(({ name }) => h("option", { selected: name === "default" }, name)),
    );
    choose();
  }

  function choose() {
    prompt.load(agents[picker.selectedIndex]?.instructions ?? "");
  }

  async function dial(options) {
    const given = { token: currentKey(), agent: picker.value || undefined };
    call = await connect({ ...given, ...options }).catch((error) => {
      if (options.microphone || error.code !== "audio_blocked") throw error;
      return connect({ ...given, textOnly: true });
    });
    if (signal.aborted) return call.hangUp();
    call.on("state", render);
    call.on("ended", ({ reason }) => {
      prompt.detach();
      problem.show(ENDINGS[reason]);
    });
    call.on("error", ({ seq, message }) => seq || problem.show(message)); // The microphone's.
    watch(call.sessionId);
    showLevel(call);
    await prompt.attach(api);
  }

  /** As an observer, since a caller is not told of tools, approvals or why a provider failed. */
  function watch(id) {
    watching?.abort();
    watching = new AbortController();
    api = sessionApi(id, AbortSignal.any([signal, watching.signal]));
    const story = new Story();
    parts = [transcript(story, api), approvals(story, api)];
    const onEvent = (event) => {
      story.take(event);
      for (const part of parts) part.update();
    };
    fill(stage, parts[0].element);
    fill(waiting, parts[1].element);
    Object.assign(inspect, { href: `#/sessions/${id}`, hidden: false });
    follow(api, onEvent, () => {}); // The call's own state tells of an outage.
  }

  async function ensureCall(options) {
    if (!isLive()) dialling ??= dial(options).finally(() => (dialling = null));
    render();
    await dialling;
  }

  async function speak() {
    await ensureCall({ microphone: true });
    if (call.textOnly) throw new Error("This call is text-only. Type instead.");
    await call.startMicrophone();
  }

  async function send() {
    const text = input.value.trim();
    if (!text) return;
    input.value = "";
    try {
      await ensureCall({ microphone: false });
      await call.sendText(text);
    } catch (error) {
      input.value ||= text;
      throw error;
    }
  }

  /** Nobody else will join it, so the session need not wait for its idle timeout. */
  async function end() {
    call.hangUp();
    await api.command("stop");
  }

  function toggleMute() {
    call.muted = !call.muted;
    render();
  }

  function state() {
    if (dialling) return "connecting";
    if (!isLive()) return call ? "call ended" : "ready";
    if (call.state !== "listening") return call.state;
    return !call.hasMicrophone ? "connected" : call.muted ? "muted" : "listening";
  }

  function render() {
    const live = isLive();
    const focused = document.activeElement;
    if (status.textContent !== state()) status.textContent = state();
    picker.disabled = live || dialling !== null;
    talk.hidden = live && (call.hasMicrophone || call.textOnly);
    mute.hidden = !(live && call.hasMicrophone);
    mute.ariaPressed = String(live && call.muted);
    hangUp.hidden = !live;
    level.classList.toggle("on", live);
    onLive(live);
    // When the button that had the keyboard goes, the one that took its place gets it.
    if (focused?.hidden) [mute, talk, hangUp].find((each) => !each.hidden).focus();
  }

  function showLevel(shown) {
    const { microphone, speaker } = shown.levels;
    styled(level, {
      level: shown.state === "ended" ? 0 : Math.max(microphone, speaker).toFixed(2),
    });
    if (shown.state !== "ended") requestAnimationFrame(() => showLevel(shown));
  }

  signal.addEventListener("abort", () => isLive() && call.hangUp());
  render();
  const conversation = card(
    "Conversation",
    stage,
    problem.element,
    h("div.row.dock", level, status, talk, mute, hangUp),
    form(".row", () => attempt(send), input, h("button", "Send")),
  );
  const element = h(
    "div.stack.talk",
    h("header.heading", h("div.row", h("h1", "Talk to"), picker), inspect),
    waiting,
    h("div.columns", conversation, prompt.element),
  );

  function enter() {
    if (!agents.length) attempt(listAgents);
    for (const part of parts) part.update(); // Leaving the page lost its scroll position.
  }

  return { element, enter };
}
