// A terminal's screen: as much of xterm as a shell, a pager and an editor need.
// It never answers the program, so nothing that is printed can turn into input.

const SCROLLBACK = 2_000;
const MAX_PENDING = 4_096;
const PLAIN = Object.freeze({});
const BLANK = Object.freeze({ text: " ", style: PLAIN });
// A control sequence, a string such as a title, another escape, or one character.
const TOKEN =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]P^_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b([ -/]*[0-~])|[^]/guy;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]P^_][^\x07\x1b]*\x1b?|[ -/]*)$/;
const STYLES = {
  1: { bold: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: false },
  24: { underline: false },
  27: { inverse: false },
  39: { ink: null },
  49: { paper: null },
};

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const blanks = (count) => Array(count).fill(BLANK);

export class Screen {
  history = []; // Lines that have scrolled off. A line is an array of cells.
  lines = [];
  x = 0;
  y = 0;
  showsCursor = true;
  applicationKeys = false;
  bracketsPaste = false;
  #style = PLAIN;
  #saved = { x: 0, y: 0 };
  #main = null; // The lines and cursor to go back to, while a full-screen program runs.
  #pending = "";
  #printed = " ";
  #top;
  #bottom;

  constructor(cols, rows) {
    this.resize(cols, rows);
  }

  resize(cols, rows) {
    Object.assign(this, { cols, rows });
    for (; this.y >= rows; this.y--) this.history.push(this.lines.shift());
    this.lines = Array.from({ length: rows }, (_, y) => this.lines[y] ?? []);
    [this.#top, this.#bottom] = [0, rows - 1];
    this.#move(this.x, this.y);
  }

  write(text) {
    const all = this.#pending + text;
    const rest = all.match(UNFINISHED)?.[0] ?? "";
    this.#pending = rest.length > MAX_PENDING ? "" : rest;
    for (const [token, given, final, escape] of all
      .slice(0, all.length - rest.length)
      .matchAll(TOKEN)) {
      if (final) this.#sequence(given, final);
      else if (escape) this.#escape(escape);
      else if (token < " " || token === "\x7f") this.#control(token);
      else this.#print(token);
    }
    this.history.splice(0, this.history.length - SCROLLBACK);
  }

  #print(text) {
    if (this.x >= this.cols) {
      this.x = 0;
      this.#feed();
    }
    this.#line(this.x)[this.x++] = { text, style: this.#style };
    this.#printed = text;
  }

  #control(character) {
    if (character === "\n") this.#feed();
    else if (character === "\r") this.x = 0;
    else if (character === "\b") this.#move(this.x - 1, this.y);
    else if (character === "\t") this.#move(this.x + 8 - (this.x % 8), this.y);
  }

  #escape(name) {
    if (name === "7") this.#saved = { x: this.x, y: this.y };
    else if (name === "8") this.#move(this.#saved.x, this.#saved.y);
    else if (name === "D") this.#feed();
    else if (name === "M" && this.y === this.#top) this.#scrollDown(this.#top, 1);
    else if (name === "M") this.#move(this.x, this.y - 1);
    else if (name === "c") this.write("\x1b[m\x1b[r\x1b[2J\x1b[?25h");
  }

  #sequence(given, final) {
    const numbers = given
      .replace("?", "")
      .split(";")
      .map((each) => parseInt(each) || 0);
    if (/^[<-?]/.test(given)) {
      if (given[0] === "?" && "hl".includes(final))
        for (const mode of numbers) this.#mode(mode, final === "h");
      return;
    }
    const { x, y, cols, rows } = this;
    const [first, second] = numbers;
    const n = clamp(first, 1, Math.max(cols, rows));
    const place = () => this.#move((second || 1) - 1, n - 1);
    const actions = {
      A: () => this.#move(x, y - n),
      B: () => this.#move(x, y + n),
      C: () => this.#move(x + n, y),
      D: () => this.#move(x - n, y),
      G: () => this.#move(n - 1, y),
      b: () => blanks(n).forEach(() => this.#print(this.#printed)),
      d: () => this.#move(x, n - 1),
      H: place,
      f: place,
      J: () => this.#eraseScreen(first),
      K: () => this.#eraseLine(first),
      L: () => this.#scrollDown(y, n),
      M: () => this.#scrollUp(y, n),
      S: () => this.#scrollUp(this.#top, n),
      T: () => this.#scrollDown(this.#top, n),
      P: () => this.#line(x).splice(x, n),
      X: () => this.#line(x).fill(BLANK, x, x + n),
      "@": () =>
        (this.lines[y] = this.#line(x)
          .toSpliced(x, 0, ...blanks(n))
          .slice(0, cols)),
      m: () => (this.#style = restyled(this.#style, numbers)),
      r: () => {
        this.#top = clamp(n - 1, 0, rows - 1);
        this.#bottom = clamp((second || rows) - 1, this.#top, rows - 1);
        this.#move(0, 0);
      },
    };
    actions[final]?.();
  }

  #mode(mode, on) {
    if (mode === 1) this.applicationKeys = on;
    if (mode === 25) this.showsCursor = on;
    if (mode === 2004) this.bracketsPaste = on;
    if (mode !== 1049 || on === Boolean(this.#main)) return;
    const { lines, x, y } = this;
    Object.assign(this, on ? { lines: [] } : this.#main);
    this.#main = on ? { lines, x, y } : null;
    this.resize(this.cols, this.rows);
  }

  #eraseLine(part) {
    if (part === 1) this.lines[this.y].fill(BLANK, 0, this.x + 1);
    else this.lines[this.y].splice(part === 0 ? this.x : 0);
  }

  #eraseScreen(part) {
    if (part === 3) return void (this.history = []);
    this.#eraseLine(part);
    const isErased = (y) => (y > this.y && part !== 1) || (y < this.y && part !== 0);
    this.lines = this.lines.map((line, y) => (isErased(y) ? [] : line));
  }

  #feed() {
    if (this.y !== this.#bottom) return void (this.y = Math.min(this.y + 1, this.rows - 1));
    if (this.#top === 0 && !this.#main) this.history.push(this.lines[0]);
    this.#scrollUp(this.#top, 1);
  }

  #scrollUp(from, count) {
    for (let done = 0; done < count && from <= this.#bottom; done++) {
      this.lines.splice(from, 1);
      this.lines.splice(this.#bottom, 0, []);
    }
  }

  #scrollDown(from, count) {
    for (let done = 0; done < count && from <= this.#bottom; done++) {
      this.lines.splice(this.#bottom, 1);
      this.lines.splice(from, 0, []);
    }
  }

  #move(x, y) {
    this.x = clamp(x, 0, this.cols - 1);
    this.y = clamp(y, 0, this.rows - 1);
  }

  /** The cursor's line, with at least this many cells. */
  #line(length) {
    const line = this.lines[this.y];
    while (line.length < length) line.push(BLANK);
    return line;
  }
}

function restyled(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    const [tens, unit] = [Math.floor(code / 10), code % 10];
    const side = tens === 3 || tens === 9 ? "ink" : "paper";
    if (code === 0) style = PLAIN;
    else if (STYLES[code]) style = { ...style, ...STYLES[code] };
    else if (code === 38 || code === 48) style = { ...style, [side]: extendedColour(codes) };
    else if ([3, 4, 9, 10].includes(tens) && unit < 8) style = { ...style, [side]: indexed(unit) };
  }
  return style;
}

function extendedColour(codes) {
  return codes.shift() === 5 ? indexed(codes.shift()) : `rgb(${codes.splice(0, 3).join(" ")})`;
}

function indexed(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  if (index >= 232)
    return `rgb(${Array(3)
      .fill((index - 232) * 10 + 8)
      .join(" ")})`;
  const level = (step) => Math.floor((index - 16) / step) % 6;
  return `rgb(${[36, 6, 1].map((step) => level(step) && level(step) * 40 + 55).join(" ")})`;
}
