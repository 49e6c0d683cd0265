// Building the page. A string only ever becomes a text node, so nothing that is shown can run.

export { mirror } from "../static/mirror.js";

const SAVE_MS = 60_000; // The browser reads a blob some time after the click.

/** `h("p.note", { title }, "text", child)`. The properties are optional, and so is any child. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function button(label, onclick, properties = {}) {
  return h("button", { type: "button", onclick, ...properties }, label);
}

export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(`form${selector}`, { onsubmit }, ...children);
}

export function card(title, ...children) {
  return h("section.card", { ariaLabel: title }, h("h2", title), ...children);
}

export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), advice.length > 0 && h("p", ...advice));
}

/** Sets CSS variables. The page's policy allows no `style` attribute. */
export function styled(element, variables) {
  for (const [name, value] of Object.entries(variables)) {
    element.style.setProperty(`--${name}`, value);
  }
  return element;
}

/** A place for a failure. `attempt` runs what the user asked for, and says there if it fails. */
export function problemBox() {
  const element = h("p.notice.bad", { role: "alert", hidden: true });
  const show = (message = "") => Object.assign(element, { textContent: message, hidden: !message });
  async function attempt(action) {
    show();
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError") show(error.message);
    }
  }
  return { element, show, attempt };
}

/** Makes many buttons one stop for Tab, with the arrows between them. Call the result on change. */
export function roving(container, selector) {
  const all = () => [...container.querySelectorAll(selector)];
  container.addEventListener("focusin", ({ target }) => {
    if (target.matches(selector))
      for (const each of all()) each.tabIndex = each === target ? 0 : -1;
  });
  container.addEventListener("keydown", (event) => {
    const buttons = all();
    const at = buttons.indexOf(event.target);
    const steps = { ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1 };
    const to = { ...steps, Home: 0, End: buttons.length - 1 }[event.key];
    if (at < 0 || to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    buttons[to]?.focus();
  });
  return () => {
    if (container.querySelector(`${selector}[tabindex="0"]`)) return;
    container.querySelector(selector)?.setAttribute("tabindex", "0");
  };
}

/** A blob's URL has our origin, so it is given a type that no browser would run. */
export function save(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
}

/** In an <img>, and from a `data:` URL, not even an SVG can run a script. */
export async function picture(blob, type, alt) {
  const reader = new FileReader();
  await new Promise((onloadend) => {
    Object.assign(reader, { onloadend }).readAsDataURL(new Blob([blob], { type }));
  });
  const onerror = ({ target }) => target.replaceWith(empty("This is not a readable image"));
  return h("img.picture", { src: reader.result, alt, onerror });
}
