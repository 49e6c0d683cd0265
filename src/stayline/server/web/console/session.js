// One session: its heading, its tabs, and the events that keep them up to date.

import { sessionApi } from "./api.js";
import { approvals } from "./approvals.js";
import { callPane } from "./call.js";
import { detailsPane } from "./details.js";
import { button, empty, fill, h, problemBox } from "./dom.js";
import { follow } from "./feed.js";
import { filesPane } from "./files.js";
import { desktopPane, replayPane } from "./frames.js";
import { heading } from "./heading.js";
import { Story } from "./story.js";
import { terminalPane } from "./terminal.js";

const TICK_MS = 1_000;
const TABS = {
  call: { name: "Call", make: callPane },
  details: { name: "Details", make: detailsPane },
  files: { name: "Files", make: filesPane, needs: "running" },
  terminal: { name: "Terminal", make: terminalPane, needs: "running" },
  desktop: { name: "Desktop", make: desktopPane, needs: "running" },
  replay: { name: "Replay", make: replayPane, needs: "workspace" },
};
const CHANGES_INFO = /^(session\.|caller\.|line\.|turn\.ended|task\.ended|warning)/;
const OUT_OF_USE = {
  stopped: ["Its files are kept. Start the session to reach them.", "Start", "start"],
  paused: ["Resume the session to use it.", "Resume", "resume"],
  unreachable: ["Its node does not answer. It works again once that node is back."],
};

export function sessionView(id, signal) {
  const api = sessionApi(id, signal);
  const story = new Story();
  const problem = problemBox();
  const outage = h("p.notice", { role: "status", hidden: true });
  const waiting = approvals(story, api);
  const head = heading(api, problem);
  const links = Object.entries(TABS).map(([tab, { name }]) => [
    tab,
    h("a", { href: `#/sessions/${id}/${tab}` }, name),
  ]);
  const tabs = h(
    "nav.tabs",
    { ariaLabel: "Session" },
    links.map(([, link]) => link),
  );
  const blocked = h("div.card");
  const stage = h("div", blocked);
  const loaded = [head.element, outage, problem.element, waiting.element, tabs, stage];
  const element = h("div.stack", outage, empty("Loading…"));
  const panes = new Map(); // Made when first shown, and kept, so that a terminal stays open.
  let info = null;
  let tab = "call";
  let isStale = true; // The info is behind the events.
  let isAsking = false;
  let isGone = false;
  let frame = null;

  function draw() {
    frame = null;
    if (!info || isGone || signal.aborted) return;
    if (!head.element.isConnected) fill(element, loaded);
    head.update(info);
    waiting.update();
    for (const [name, link] of links) {
      link.hidden = Boolean(TABS[name].needs) && !info.workspace;
      link.ariaCurrent = name === tab ? "page" : null;
    }
    const obstacle = obstacleTo(TABS[tab], info, (type) =>
      problem.attempt(() => api.command(type)),
    );
    if (blocked.textContent !== (obstacle?.textContent ?? "")) fill(blocked, obstacle);
    blocked.hidden = !obstacle;
    if (!obstacle && !panes.has(tab)) {
      panes.set(tab, TABS[tab].make({ api, story }));
      stage.append(panes.get(tab).element);
    }
    for (const [name, pane] of panes) pane.element.hidden = name !== tab || Boolean(obstacle);
    if (!obstacle) panes.get(tab).update?.(info);
  }

  const drawSoon = () => (frame ??= requestAnimationFrame(draw));

  async function refreshInfo() {
    if (!isStale || isAsking || isGone) return;
    [isStale, isAsking] = [false, true];
    try {
      info = await api.ask("");
      drawSoon();
    } catch (error) {
      isStale = true;
      if (!signal.aborted) onTrouble(error);
    }
    isAsking = false;
  }

  function onEvent(event) {
    story.take(event);
    isStale ||= CHANGES_INFO.test(event.type);
    if (info && event.type === "session.status") queueMicrotask(refreshInfo);
    drawSoon();
  }

  function onTrouble(error) {
    outage.hidden = !error;
    if (!error) return void refreshInfo();
    outage.textContent = `This may be out of date. ${error.message} Trying again…`;
    if (error.code !== "not_found") return;
    isGone = true;
    const back = h("a", { href: "#/sessions" }, "See all sessions");
    const why = "It was deleted, or it belongs to another project. ";
    fill(element, h("div.card", empty("There is no such session", why, back)));
  }

  const timer = setInterval(() => {
    isStale ||= info?.workspace?.state === "unreachable"; // No event tells of its return.
    refreshInfo();
    if (story.isLive) drawSoon();
  }, TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  follow(api, onEvent, onTrouble);

  function enter(name) {
    tab = Object.hasOwn(TABS, name) ? name : "call";
    isStale = true;
    draw();
  }

  return { element, enter };
}

function obstacleTo({ needs }, { workspace, phone }, send) {
  if (needs && !workspace) return empty("This session has no workspace");
  if (needs !== "running" || workspace.state === "running") return null;
  const [advice, label, command] = OUT_OF_USE[workspace.state];
  const notice = empty(`The workspace is ${workspace.state}`, advice);
  // A phone call is paused while it is with someone else, and is not to be taken back from here.
  if (command && !phone) notice.append(button(label, () => send(command)));
  return notice;
}
