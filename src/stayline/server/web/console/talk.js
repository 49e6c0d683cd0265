// Talking to an agent, with its prompt at hand.

import { connect } from "../stayline.js";
import { CallControl } from "../static/call_control.js";
import { currentKey, request, sessionApi } from "./api.js";
import { approvals } from "./approvals.js";
import { button, card, empty, fill, form, h, problemBox } from "./dom.js";
import { follow } from "./feed.js";
import { promptEditor } from "./prompt.js";
import { Story } from "./story.js";
import { transcript } from "./transcript.js";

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
  const mute = button("Mute", () => control.toggleMute());
  const hangUp = button("Hang up", () => attempt(end), { className: "danger" });
  const input = h("input", {
    ariaLabel: "Message",
    placeholder: "Type a message",
    maxLength: 20_000,
  });
  let agents = [];
  let api = null; // Of the latest call's session.
  let watching = null;
  let parts = []; // What shows the latest call.

  const control = new CallControl({ reach, onCall, onEnded: problem.show, render, level });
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

  function reach(options) {
    return connect({ token: currentKey(), agent: picker.value || undefined, ...options });
  }

  async function onCall(call) {
    if (signal.aborted) return call.hangUp();
    call.on("ended", () => prompt.detach());
    call.on("error", ({ seq, message }) => seq || problem.show(message)); // The microphone's.
    watch(call.sessionId);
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

  async function speak() {
    await control.speak();
    if (control.call.textOnly) throw new Error("This call is text-only. Type instead.");
  }

  /** Nobody else will join it, so the session need not wait for its idle timeout. */
  async function end() {
    control.call.hangUp();
    await api.command("stop");
  }

  function render() {
    if (status.textContent !== control.status) status.textContent = control.status;
    picker.disabled = control.isLive || control.isDialling;
    control.showButtons({ mute, talk, hangUp });
    level.classList.toggle("on", control.isLive);
    onLive(control.isLive);
  }

  signal.addEventListener("abort", () => control.isLive && control.call.hangUp());
  render();
  const conversation = card(
    "Conversation",
    stage,
    problem.element,
    h("div.row.dock", level, status, talk, mute, hangUp),
    form(".row", () => attempt(() => control.send(input)), input, h("button", "Send")),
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
