// The conversation, with its tools and events in their places.

import { button, empty, fill, h, mirror, picture, problemBox, roving, save } from "./dom.js";
import { clock, date, duration, size } from "./format.js";
import { isShown, isSpeech } from "./story.js";

const NAMES = { caller: "Caller", agent: "Agent", tools: "Tool", tasks: "Task" };
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/;
const NEAR_END_PX = 48;

/** `onPick` gets the entry of a line that was clicked. */
export function transcript(story, api, onPick = () => {}) {
  const list = h("ol.lines");
  const partial = h("p.partial", { dir: "auto" });
  const nothing = empty("Nothing has been said");
  const element = h(
    "div.transcript",
    { role: "log", ariaLabel: "Transcript" },
    list,
    partial,
    nothing,
  );
  const lines = mirror(list, makeLine, drawLine);
  const keepTabStop = roving(list, ".time");
  let current = null;
  let follows = true; // Whether it keeps to the newest line.

  function makeLine(entry) {
    const time = button("", null, { className: "time", tabIndex: -1 });
    const body =
      entry.lane === "tools" || entry.lane === "tasks"
        ? h("details", h("summary"), h("dl"))
        : h("p");
    const onclick = ({ target }) => {
      const isSelecting = !getSelection().isCollapsed && target !== time;
      if (!isSelecting && !target.closest("details, figure")) onPick(entry);
    };
    const content = h("div.content", body, entry.file && shownFile(api, entry.file));
    return h("li", { onclick }, time, h("span.who", NAMES[entry.lane] ?? entry.kind), content);
  }

  function drawLine(line, entry) {
    const { lane, at, until, open, text, tag, ending, tone } = entry;
    const took = !isSpeech(entry) && until && duration(until - at);
    line.className = `line ${lane} ${tone ?? ""}`;
    line.ariaBusy = open ? "true" : null;
    Object.assign(line.firstChild, { textContent: clock(at - story.beganAt), title: date(at) });
    fill(
      line.querySelector("summary, p"),
      h("bdi.text", text),
      ending && h("span.tag.ending", ending),
      [tag, took].map((each) => each && h("span.tag", each)),
    );
    const facts = line.querySelector("dl");
    if (facts) fill(facts, particulars(entry));
  }

  function update() {
    const shown = story.entries.filter(isShown);
    lines.update(shown);
    keepTabStop();
    partial.textContent = story.partial;
    nothing.hidden = shown.length > 0;
    if (follows && story.isLive) element.scrollTop = element.scrollHeight;
  }

  /** Marks an entry's line, and scrolls the transcript, but not the page, to it. */
  function mark(entry) {
    const line = lines.nodeOf(entry);
    if (line === current) return;
    if (current) current.ariaCurrent = null;
    current = line;
    if (!line) return;
    line.ariaCurrent = "true";
    follows &&= line === list.lastChild;
    const top = line.offsetTop - element.scrollTop;
    if (top < 0 || top + line.offsetHeight > element.clientHeight) {
      element.scrollTop = line.offsetTop - element.clientHeight / 3;
    }
  }

  /** Brings an entry before the operator's eyes, and gives it the keyboard. */
  function reveal(entry) {
    mark(entry);
    current?.querySelector("details")?.setAttribute("open", "");
    current?.scrollIntoView({ block: "nearest" });
    current?.firstChild.focus();
  }

  element.onscroll = () => {
    follows = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END_PX;
  };
  return { element, update, mark, reveal };
}

function particulars({ given, steps, result }) {
  const parts = { Arguments: given, Steps: steps?.join("\n\n"), Result: result };
  return Object.entries(parts).map(
    ([name, text]) => text && [h("dt", name), h("dd", h("pre", text))],
  );
}

function shownFile(api, { file_id, name, media_type, size: bytes }) {
  const problem = problemBox();
  const fetchIt = () => api.ask(`shown/${encodeURIComponent(file_id)}`, { blob: true });
  const download = () => problem.attempt(async () => save(await fetchIt(), name));
  const offer = button(`Download (${size(bytes)})`, download, { className: "small" });
  const figure = h("figure", offer, problem.element);
  if (IMAGE_TYPE.test(media_type)) {
    problem.attempt(async () => figure.prepend(await picture(await fetchIt(), media_type, name)));
  }
  return figure;
}
