// xterm.js writes <style> elements and `style` attributes, which the page's policy refuses. This
// gives the same rules to the CSS object model, which the policy allows. Its `documentOverride`
// option would be the place for that, but in 6.0.0 the scrollbar does not use it.

const create = document.createElement.bind(document);

document.createElement = (tag, ...rest) => {
  if (tag === "style") return adoptedSheet();
  const element = create(tag, ...rest);
  return tag === "span" ? Object.assign(element, { setAttribute }) : element;
};

function adoptedSheet() {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets.push(sheet);
  const remove = () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== sheet);
  };
  return Object.defineProperties(create("template"), {
    textContent: { set: (rules) => sheet.replaceSync(rules) },
    remove: { value: remove },
  });
}

function setAttribute(name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}
