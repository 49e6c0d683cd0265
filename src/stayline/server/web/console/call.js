// A session's main tab: what went wrong, the timeline and recording, the transcript, and latency.

import { button, card, fill, form, h, problemBox } from "./dom.js";
import { findings } from "./findings.js";
import { duration, length, number } from "./format.js";
import { player } from "./player.js";
import { isShown, isSpeech } from "./story.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";
import { timedTurns, waterfall } from "./waterfall.js";

const ROUNDING_MS = 20; // A seek may land just short of the time that was asked for.
const PICKED_MS = 500; // A line that was picked keeps the mark this long, whatever begins with it.
const LAST_PART_MS = 30_000; // The end of a recording is stored after its session has stopped.

export function callPane({ api, story }) {
  let isRecorded = false;
  const lines = transcript(story, api, pick);
  const chart = timeline(story, pick);
  const problems = findings(story, reveal);
  const latency = waterfall(story, reveal);
  const recording = player(
    api,
    playing,
    () => isRecorded && (story.isLive || Date.now() - story.lastAt < LAST_PART_MS),
  );
  const steering = steer(api);
  const figures = h("dl.figures");
  let picked = null;

  function pick(entry) {
    picked = entry;
    lines.mark(entry);
    chart.showPlayhead(entry.at);
    recording.playFrom(entry.at);
  }

  function reveal(entry) {
    lines.reveal(entry);
    chart.showPlayhead(entry.at);
  }

  /** The current line is the one that began last: of speech, or else the one that was picked. */
  function playing(at) {
    const begun = story.entries
      .filter((entry) => (isSpeech(entry) || entry === picked) && isShown(entry))
      .filter((entry) => entry.at <= at + ROUNDING_MS);
    const latest = begun.sort((a, b) => a.at - b.at).at(-1);
    lines.mark(picked?.at <= at + ROUNDING_MS && at < picked.at + PICKED_MS ? picked : latest);
    chart.showPlayhead(at);
  }

  function update(info) {
    steering.hidden = story.status !== "running";
    for (const part of [lines, chart, problems, latency]) part.update();
    const shown = Object.entries(summary(story, info));
    const drawn = shown.map(([name, value]) => h("div", h("dt", name), h("dd", value)));
    if (figures.textContent !== shown.flat().join("")) fill(figures, drawn);
    isRecorded = Boolean(info.agent.record);
  }

  const element = h(
    "div.stack",
    figures,
    problems.element,
    card("Timeline", chart.element, recording.element),
    h("div.columns", card("Transcript", lines.element, steering), card("Latency", latency.element)),
  );
  return { element, update };
}

function summary(story, info) {
  const latencies = timedTurns(story)
    .map((turn) => turn.latency_ms)
    .sort((a, b) => a - b);
  const time = (ms) => (ms === undefined ? "–" : duration(ms));
  const { input_tokens = 0, output_tokens = 0, tokens_estimated } = info.usage ?? {};
  return {
    Length: length(info),
    Turns: number(story.turns.length),
    Interrupted: number(story.turns.filter((turn) => turn.outcome === "interrupted").length),
    "Median latency": time(latencies[Math.floor((latencies.length - 1) / 2)]),
    Slowest: time(latencies.at(-1)),
    Tokens: `${tokens_estimated ? "≈ " : ""}${number(input_tokens + output_tokens)}`,
  };
}

function steer(api) {
  const problem = problemBox();
  const input = h("input", {
    ariaLabel: "Words for the agent to say",
    placeholder: "Have the agent say…",
    maxLength: 20_000,
  });

  async function say() {
    const text = input.value.trim();
    if (!text) return;
    input.value = "";
    await api.command("say", { text }).catch((error) => {
      input.value ||= text;
      throw error;
    });
  }

  const interrupt = button("Interrupt", () => problem.attempt(() => api.command("interrupt")));
  const row = form(".row", () => problem.attempt(say), input, h("button", "Say"), interrupt);
  return h("div.stack.steering", row, problem.element);
}
