// No control takes a click that was aimed at another. One that has just come under the pointer, or
// has been given the focus of one that went, is disabled until a person could have seen that.
// Importing this guards the whole page.

const CONTROLS = "button, a[href], select, summary";
const NOTICE_MS = 500;

const held = new Map(); // By control: whether it came by "pointer" or "focus", and its timer.
let pointer = null; // Where it was last, and the `control` that is there.
let focused = null;
let firstClicked = null; // Of a double click, which may be slower than NOTICE_MS.

const controlOf = (element) => element?.closest?.(CONTROLS) ?? null;
const listen = (type, listener) => addEventListener(type, listener, true);

function hold(control, by) {
  if (!control || (control.ariaDisabled === "true" && !held.has(control))) return;
  const earlier = held.get(control);
  clearTimeout(earlier?.timer);
  const timer = setTimeout(() => {
    held.delete(control);
    control.ariaDisabled = null;
  }, NOTICE_MS);
  held.set(control, { ...earlier, [by]: true, timer });
  control.ariaDisabled = "true";
}

function pointAt({ x, y }) {
  pointer = { x, y, control: controlOf(document.elementFromPoint(x, y)) };
}

function pageChanged() {
  if (!pointer) return;
  const before = pointer.control;
  pointAt(pointer);
  if (pointer.control !== before) hold(pointer.control, "pointer");
}

function refuse(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

new MutationObserver(pageChanged).observe(document.body, {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["hidden", "open", "class"],
});
document.addEventListener("load", pageChanged, true); // A picture takes up its room only now.
listen("pointermove", pointAt);
listen("pointerdown", pointAt);
listen("scroll", () => pointer && pointAt(pointer));

listen("focusin", ({ target }) => {
  if (focused && !focused.getClientRects().length) hold(controlOf(target), "focus");
  focused = target;
});

listen("keydown", (event) => {
  if (event.key === "Tab") focused = null; // The user is choosing where the focus goes.
  if (event.repeat && ["Enter", " "].includes(event.key) && event.target.matches("button")) {
    refuse(event);
  }
});

listen("click", (event) => {
  const control = controlOf(event.target);
  const clicks = event.detail; // None if a key made it.
  if (clicks === 1) firstClicked = control;
  const isStray = clicks > 1 && control && control !== firstClicked;
  if (isStray || held.get(control)?.[clicks ? "pointer" : "focus"]) refuse(event);
});
