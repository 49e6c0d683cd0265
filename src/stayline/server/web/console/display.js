// A terminal's screen as elements, and the keys that are typed at it.

import { fill, h, mirror, styled } from "./dom.js";
import { sequenceFor } from "./keys.js";
import { Screen } from "./screen.js";

const ROWS = 28;

/** The screen, and an unseen field that takes the keys, so that a phone offers its keyboard. */
export function display(type) {
  const screen = new Screen(80, ROWS);
  const [past, present, ruler] = [h("div"), h("div"), h("span.ruler", "0".repeat(10))];
  const history = mirror(past, drawLine, () => {});
  const input = h("textarea", {
    ariaLabel: "Terminal input",
    autocapitalize: "off",
    spellcheck: false,
  });
  const output = h(
    "div.output",
    { role: "log", ariaLabel: "Terminal", ariaLive: "off", tabIndex: -1 },
    past,
    present,
  );
  const element = styled(h("div.terminal", output, ruler, input), { rows: ROWS });
  let frame = null;

  function draw() {
    frame = null;
    const wasAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 8;
    const cursorOn = (y) => (screen.showsCursor && y === screen.y ? screen.x : -1);
    history.update(screen.history);
    fill(
      present,
      screen.lines.map((line, y) => drawLine(line, cursorOn(y))),
    );
    if (wasAtEnd) output.scrollTop = output.scrollHeight;
  }

  function send(text) {
    output.scrollTop = output.scrollHeight;
    input.value = "";
    type(text);
  }

  input.onkeydown = (event) => {
    const sequence = sequenceFor(event, screen.applicationKeys);
    if (sequence === null) return;
    event.preventDefault();
    send(sequence);
  };
  input.oninput = ({ isComposing }) => isComposing || send(input.value);
  input.addEventListener("compositionend", () => send(input.value));
  input.onpaste = (event) => {
    event.preventDefault();
    const text = event.clipboardData.getData("text").replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
    send(screen.bracketsPaste ? `\x1b[200~${text}\x1b[201~` : text);
  };
  element.onclick = () => getSelection().isCollapsed && input.focus();

  return {
    element,
    focus: () => input.focus(),
    end: () => (input.disabled = true),
    size: () => ({ cols: screen.cols, rows: screen.rows }),
    write(text) {
      screen.write(text);
      frame ??= requestAnimationFrame(draw);
    },
    /** Whether the width changed. A tab that is not shown has none. */
    fit() {
      const cols = Math.floor((present.clientWidth * 10) / ruler.getBoundingClientRect().width);
      if (!(cols > 0) || cols === screen.cols) return false;
      screen.resize(cols, ROWS);
      return true;
    },
  };
}

function drawLine(cells, cursor = -1) {
  const runs = [];
  for (let x = 0; x < Math.max(cells.length, cursor + 1); x++) {
    const { text = " ", style = {} } = cells[x] ?? {};
    const last = runs.at(-1);
    if (last?.style === style && !last.isCursor && x !== cursor) last.text += text;
    else runs.push({ text, style, isCursor: x === cursor });
  }
  return h("div", runs.map(drawRun));
}

function drawRun({ text, style: { ink, paper, ...marks }, isCursor }) {
  const classes = Object.entries({ ...marks, cursor: isCursor }).filter(([, on]) => on);
  const span = h("span", { className: classes.map(([name]) => name).join(" ") }, text);
  return styled(span, { fore: ink ?? "", back: paper ?? "" });
}
