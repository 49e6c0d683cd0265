// Places times along the timeline. Long quiet stretches are folded, so that the call fills it.

import { isSpeech } from "./story.js";

const QUIET_MS = 20_000;
const MARGIN_MS = 500;
const FOLD_SHARE = 0.04;
const STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

export class Scale {
  #stretches = []; // Each has `from` and `to` on the clock, and begins at `x` on the timeline.
  #foldMs;
  #total = 0;

  constructor(entries, from, to) {
    const busy = [
      [from, from],
      [to, to],
    ];
    for (const { at, until, open, lane } of entries) {
      const end = open ? to : (until ?? at);
      busy.push(
        ...(isSpeech({ lane })
          ? [[at, end]]
          : [
              [at, at],
              [end, end],
            ]),
      );
    }
    for (const [begin, end] of busy.sort(([a], [b]) => a - b)) {
      const last = this.#stretches.at(-1);
      if (last && begin - last.to < QUIET_MS) last.to = Math.max(last.to, end + MARGIN_MS);
      else this.#stretches.push({ from: begin - (last ? MARGIN_MS : 0), to: end + MARGIN_MS });
    }
    const shownMs = this.#stretches.reduce((sum, each) => sum + each.to - each.from, 0);
    this.#foldMs = shownMs * Math.min(FOLD_SHARE, 0.3 / this.#stretches.length);
    for (const stretch of this.#stretches) {
      stretch.x = this.#total && this.#total + this.#foldMs;
      this.#total = stretch.x + stretch.to - stretch.from;
    }
  }

  /** From 0 at the left edge to 1 at the right. */
  place(ms) {
    const { from, to, x } =
      this.#stretches.findLast((each) => each.from <= ms) ?? this.#stretches[0];
    return (x + Math.max(0, Math.min(ms, to) - from)) / this.#total;
  }

  get folds() {
    return this.#stretches.slice(1).map(({ from }, index) => {
      return { from: this.#stretches[index].to, to: from };
    });
  }

  /** About `count` times at most, each a round number of seconds after `origin`. */
  ticks(origin, count) {
    const step = 1000 * (STEPS_S.find((s) => s * 1000 * count >= this.#total) ?? STEPS_S.at(-1));
    const ticks = [];
    for (const { from, to } of this.#stretches) {
      for (let at = origin + Math.ceil((from - origin) / step) * step; at < to; at += step) {
        const isClear = !ticks.length || this.place(at) - this.place(ticks.at(-1)) > 0.7 / count;
        if (isClear && this.place(at) < 1 - 0.5 / count) ticks.push(at);
      }
    }
    return ticks;
  }
}
