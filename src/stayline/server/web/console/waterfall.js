// Where each turn's time went, from the end of the input to the first output.

import { button, empty, fill, h, mirror, roving, styled } from "./dom.js";
import { duration, words } from "./format.js";

export const SLOW_MS = 2_000;

const UNNOTICED_MS = 10;
const STAGES = {
  listen: "To the transcript",
  decide: "To the model's first tool call",
  tools: "In tools",
  think: "To the model's first token",
  clause: "To its first whole clause",
  speak: "To that clause's first audio",
  other: "The rest, such as waiting to be sure that the caller had finished",
};

/**
 * A turn's stages, end to end. The server times only the model's last round, so what it leaves
 * over goes to `decide` as far as the first tool call, and then to `other`.
 */
function stagesOf({ stages_ms: timed, latency_ms, input_at_ms, firstToolAt }) {
  const rest = Object.values(timed).reduce((left, ms) => left - ms, latency_ms);
  const toTool = "tools" in timed ? firstToolAt - input_at_ms - (timed.listen ?? 0) : 0;
  const decide = Math.max(0, Math.min(rest, toTool || 0));
  const all = { decide, other: rest - decide > UNNOTICED_MS ? rest - decide : 0, ...timed };
  const stages = [];
  let from = 0;
  for (const name of Object.keys(STAGES).filter((each) => all[each] > 0)) {
    stages.push({ name, from, ms: all[name] });
    from += all[name];
  }
  return stages;
}

/** Where most of a turn's time went, as in "2.1 s of it in tools". */
export function blame(turn) {
  const [{ name, ms }] = stagesOf(turn).sort((a, b) => b.ms - a.ms);
  const where = { decide: "before the model called a tool", other: "outside the timed stages" };
  return `${duration(ms)} of it ${where[name] ?? `in ${name}`}`;
}

export const timedTurns = (story) => story.turns.filter((turn) => turn.latency_ms !== null);

export function waterfall(story, onPick) {
  const list = h("ol.waterfall");
  const nothing = empty("No answers yet", "Each turn that the agent answers is timed here.");
  const rows = mirror(list, makeRow, () => {});
  const keepTabStop = roving(list, "button");

  function makeRow(turn) {
    const stages = stagesOf(turn);
    const bars = stages.map(({ name, from, ms }) => styled(h(`i.${name}`), { from, ms }));
    const figure = ({ name, ms }) =>
      h("span", { title: STAGES[name] }, h(`i.swatch.${name}`), `${name} ${duration(ms)}`);
    const total = h(turn.latency_ms >= SLOW_MS ? "b.slow" : "b", duration(turn.latency_ms));
    const row = button("", () => turn.entry && onPick(turn.entry), { tabIndex: -1 });
    fill(
      row,
      h("span.row", h("b", `Turn ${turn.turn}`), h("bdi.about", about(turn)), total),
      styled(h("span.bars", bars), { latency: turn.latency_ms }),
      h("span.legend", stages.map(figure)),
    );
    return h("li", row);
  }

  function update() {
    const turns = timedTurns(story);
    if (turns.length === list.children.length) return;
    const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 2;
    const ends = turns.flatMap(stagesOf).map(({ from, ms }) => from + ms);
    styled(list, { longest: ends.reduce((a, b) => Math.max(a, b), 1) });
    rows.update(turns);
    keepTabStop();
    nothing.hidden = true;
    if (wasAtEnd && story.isLive) list.scrollTop = list.scrollHeight;
  }

  return { element: h("div", list, nothing), update };
}

function about({ entry, cause }) {
  return entry?.lane === "caller" ? entry.text : words(cause ?? "");
}
