// Who spoke when, with tools, tasks and events in lanes below.

import { button, fill, h, mirror, roving, styled } from "./dom.js";
import { clock, duration } from "./format.js";
import { Scale } from "./scale.js";
import { isShown } from "./story.js";

const LANES = {
  caller: "Caller",
  agent: "Agent",
  tools: "Tools",
  tasks: "Tasks",
  events: "Events",
};
const SIGNS = {
  error: "✕",
  warning: "!",
  dropped: "!",
  restart: "↻",
  "take-over": "⇄",
  transfer: "→",
};
const TICK_PX = 80;
const SIGN_PX = 16;
const MAX_ZOOM = 64;
const TIP_LENGTH = 200;

export function timeline(story, onPick) {
  const lanes = Object.entries(LANES).map(([lane, name]) => {
    const track = h("div.lane", { role: "group", ariaLabel: name });
    return { lane, track, label: h("span", name), marks: mirror(track, makeMark, drawMark) };
  });
  const grid = h("div.grid", { ariaHidden: "true" });
  const playhead = h("div.playhead", { hidden: true });
  const plot = h(
    "div.plot",
    grid,
    lanes.map(({ track }) => track),
    playhead,
  );
  const scroller = h("div.scroller", plot);
  const keepTabStop = roving(plot, ".mark");
  const out = button("−", () => zoomBy(0.5), { ariaLabel: "Zoom out", className: "small" });
  const into = button("+", () => zoomBy(2), { ariaLabel: "Zoom in", className: "small" });
  const legend = h("p.legend");
  let zoom = 1;
  let scale = null;
  let playingAt = null;

  function makeMark(entry) {
    return button("", () => onPick(entry), { tabIndex: -1 });
  }

  function drawMark(mark, { lane, at, text, ending, tone, kind }) {
    const what = `${clock(at - story.beganAt)} ${text.slice(0, TIP_LENGTH)}`;
    mark.title = mark.ariaLabel = ending ? `${what} (${ending})` : what;
    mark.className = `mark ${lane} ${tone ?? ""} ${SIGNS[kind] ? "sign" : ""}`;
    mark.classList.toggle("cut", lane === "agent" && Boolean(ending));
    fill(mark, lane === "events" ? SIGNS[kind] : h("span", text));
  }

  function update() {
    if (!story.beganAt) return;
    const shown = story.entries.filter(isShown);
    const end = story.isLive ? Math.max(Date.now(), story.lastAt) : story.lastAt;
    const tickCount = Math.max(2, plot.clientWidth / TICK_PX);
    const sign = SIGN_PX / Math.max(plot.clientWidth, TICK_PX);
    const between = (from, to) => ({ from: scale.place(from), to: scale.place(to) });
    scale = new Scale(shown, story.beganAt, end);
    for (const { lane, track, label, marks } of lanes) {
      const own = shown.filter((entry) => entry.lane === lane);
      track.hidden = label.hidden = !own.length && (lane === "tools" || lane === "tasks");
      marks.update(own);
      let free = 0; // Signs that fall together are set side by side, so that none is hidden.
      for (const entry of own) {
        const place = between(entry.at, entry.open ? end : (entry.until ?? entry.at));
        if (SIGNS[entry.kind]) {
          place.from = Math.min(1, Math.max(place.from, Math.min(free, place.from + 3 * sign)));
          free = place.from + sign;
        }
        styled(marks.nodeOf(entry), place);
      }
    }
    const tick = (at) => styled(h("span.tick", clock(at - story.beganAt)), between(at, at));
    const fold = ({ from, to }) =>
      styled(h("span.fold", { title: `${duration(to - from)} of quiet` }), between(from, to));
    fill(grid, scale.ticks(story.beganAt, tickCount).map(tick), scale.folds.map(fold));
    fill(legend, keys(shown, scale));
    keepTabStop();
    showPlayhead(playingAt);
  }

  function zoomBy(factor) {
    const inView = (scroller.scrollLeft + scroller.clientWidth / 2) / plot.clientWidth;
    const middle = playhead.hidden ? inView : scale.place(playingAt);
    zoom = Math.min(MAX_ZOOM, Math.max(1, zoom * factor));
    styled(plot, { zoom });
    scroller.scrollLeft = middle * plot.clientWidth - scroller.clientWidth / 2;
    update();
  }

  function showPlayhead(at) {
    const hasMoved = at !== playingAt;
    playingAt = at;
    playhead.hidden = at === null || !scale;
    if (playhead.hidden) return;
    styled(playhead, { from: scale.place(at) });
    const x = playhead.offsetLeft - scroller.scrollLeft;
    if (hasMoved && (x < 0 || x > scroller.clientWidth)) scroller.scrollLeft += x - TICK_PX;
  }

  new ResizeObserver(() => requestAnimationFrame(update)).observe(scroller);
  const element = h(
    "div.timeline",
    h(
      "div.names",
      { ariaHidden: "true" },
      lanes.map(({ label }) => label),
    ),
    scroller,
    h("div.row.below", legend, out, into),
  );
  return { element, update, showPlayhead };
}

/** Explains only the signs that this call has. */
function keys(entries, scale) {
  const signed = new Map(entries.filter(({ kind }) => SIGNS[kind]).map((e) => [e.kind, e.tone]));
  const isCut = entries.some(({ lane, ending }) => lane === "agent" && ending);
  return [
    isCut && h("span", h("i.swatch.cut"), "interrupted"),
    [...signed].map(([kind, tone]) =>
      h("span", h("i", { className: `sign ${tone ?? ""}` }, SIGNS[kind]), kind),
    ),
    scale.folds.length > 0 && h("span", h("i.swatch.fold"), "quiet, shortened"),
  ];
}
