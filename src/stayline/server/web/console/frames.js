// The desktop's live view and the browser's replay. Each is a page in a frame, outside our origin.

import { address } from "./api.js";
import { button, empty, fill, h, problemBox, save } from "./dom.js";

function frame(title, src, sandbox) {
  return h("iframe", { title, sandbox, allow: "fullscreen", referrerPolicy: "no-referrer", src });
}

export function desktopPane({ api }) {
  const problem = problemBox();
  const stage = h("div.framed");
  const watch = button("Watch", () => problem.attempt(() => open(watch)));
  const control = button("Take control", () => problem.attempt(() => open(control)));
  const outside = h(
    "a",
    { target: "_blank", rel: "noreferrer", hidden: true },
    "Open in a new tab",
  );

  async function open(mode) {
    const { url } = await api.operate("computer.live_view", { view_only: mode === watch });
    for (const each of [watch, control]) each.ariaPressed = String(each === mode);
    Object.assign(outside, { href: url, hidden: false });
    const { origin, protocol } = new URL(url);
    // A workspace serves that page. It keeps its own origin, so that must never be ours.
    if (origin === location.origin) throw new Error("Give [workspace.links] an origin of its own.");
    if (location.protocol === "https:" && protocol === "http:") {
      const advice = "Open it in a new tab, or set [workspace.links] url to an https address.";
      fill(stage, empty("This page cannot show a desktop that has no HTTPS", advice));
    } else {
      fill(stage, frame("Desktop", url, "allow-scripts allow-same-origin"));
    }
  }

  const advice = "Watch it, or take its mouse and keyboard. Either starts it if it is not running.";
  fill(stage, empty("The workspace's desktop", advice));
  const toolbar = h("div.row.toolbar", watch, control, outside);
  return { element: h("div.stack", problem.element, h("div.card.flush", toolbar, stage)) };
}

export function replayPane({ api }) {
  const problem = problemBox();
  const stage = h("div.framed", empty("Loading…"));
  const download = async () => save(await api.ask("replay", { blob: true }), `${api.id}.html`);
  const offer = button("Download", () => problem.attempt(download), { hidden: true });

  async function load() {
    try {
      const { url } = await api.ask("replay/link", { method: "POST" });
      // The link names the public URL, which need not be the one that the operator came by.
      const watch = address(`${api.path}/replay/watch`, new URL(url).search);
      fill(stage, frame("Browser replay", watch.href, "allow-scripts"));
      offer.hidden = false;
    } catch (error) {
      const title = error.code === "not_found" ? "There is no replay" : "The replay did not load";
      fill(stage, empty(title, error.message));
    }
  }

  load();
  const toolbar = h("div.row.toolbar", button("Refresh", load), offer);
  return { element: h("div.stack", problem.element, h("div.card.flush", toolbar, stage)) };
}
