// The short answer to "what went wrong?". Each finding leads to its place in the transcript.

import { button, fill, h, mirror, roving } from "./dom.js";
import { clock, duration } from "./format.js";
import { blame, SLOW_MS, timedTurns } from "./waterfall.js";

const SUBJECTS = { tools: "The tool", tasks: "The task" };

export function findings(story, onPick) {
  const list = h("ol.findings");
  const heading = h("h2");
  const element = h("section.card.verdict", { ariaLabel: "Problems" }, heading, list);
  const rows = mirror(list, makeRow, drawRow, ({ source }) => source);
  const keepTabStop = roving(list, "button");

  function makeRow({ entry }) {
    return h(
      "li",
      button("", () => entry && onPick(entry), { tabIndex: -1 }),
    );
  }

  function drawRow(row, { at, tone, kind, text }) {
    const label = h("span", h(`span.pill.${tone}`, kind));
    fill(row.firstChild, h("span.when", clock(at - story.beganAt)), label, h("bdi", text));
  }

  function update() {
    const slow = timedTurns(story).filter((turn) => turn.latency_ms >= SLOW_MS);
    const found = [...story.entries.filter(({ tone }) => tone).map(fault), ...slow.map(delay)];
    rows.update(found.sort((a, b) => a.at - b.at));
    keepTabStop();
    element.classList.toggle("clean", found.length === 0);
    const clean = story.isLive ? "No problems so far" : "No problems found";
    heading.textContent = found.length ? `What went wrong (${found.length})` : clean;
  }

  return { element, update };
}

function fault(entry) {
  const { lane, at, tone, version, text, ending, result, tag } = entry;
  const shared = { source: entry, entry, at, tone, version };
  if (!SUBJECTS[lane]) {
    return { ...shared, kind: entry.kind || "phone", text: tag ? `${text} (${tag})` : text };
  }
  const outcome = entry.denied ? "was denied" : ending;
  const told = `${SUBJECTS[lane]} “${text}” ${outcome}${result ? `: ${result}` : ""}`;
  return { ...shared, kind: lane.slice(0, -1), text: told };
}

function delay(turn) {
  const text = `Turn ${turn.turn} took ${duration(turn.latency_ms)} to answer, ${blame(turn)}`;
  return { source: turn, entry: turn.entry, at: turn.at, tone: "warn", kind: "slow", text };
}
