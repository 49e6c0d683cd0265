// Picks the view that the address names: #/sessions?QUERY, #/sessions/ID/TAB or #/talk.

import "../static/clicks.js";
import { access, currentKey, setKey } from "./api.js";
import { fill } from "./dom.js";
import { sessionView } from "./session.js";
import { sessionsView } from "./sessions.js";
import { signInView } from "./sign_in.js";
import { talkView } from "./talk.js";

const $ = (id) => document.getElementById(id);

let current = null; // Its `view`, the `life` that ends with it, and a session's `id`.
let talk = null; // It outlives its turn on screen, so that a call goes on while it is inspected.

function open(make) {
  const life = new AbortController();
  return { view: make(life.signal), life };
}

function show(next, title) {
  if (current !== talk) current?.life.abort();
  current = next;
  document.title = `${title} · Stayline`;
  fill($("view"), next.view.element);
  scrollTo(0, 0);
  (next.view.element.querySelector("[autofocus]") ?? $("view")).focus({ preventScroll: true });
}

function route(refusal = "") {
  const [path, query] = location.hash.split(/\?(.*)/);
  const [, section, id, tab] = path.split("/");
  $("menu").hidden = !currentKey();
  $("to-talk").ariaCurrent = section === "talk" ? "page" : null;
  $("to-sessions").ariaCurrent = section === "talk" ? null : "page";
  if (!currentKey()) {
    talk?.life.abort();
    talk = null;
    show(open(signInView.bind(null, refusal)), "Sign in");
  } else if (section === "talk") {
    talk ??= open((signal) => talkView(signal, (live) => ($("on-call").hidden = !live)));
    show(talk, "Talk");
  } else if (section === "sessions" && /^[\w-]+$/.test(id ?? "")) {
    if (current?.id !== id) show({ ...open(sessionView.bind(null, id)), id }, id);
  } else {
    show(open(sessionsView.bind(null, new URLSearchParams(query))), "Sessions");
  }
  current.view.enter?.(tab);
}

$("sign-out").onclick = () => setKey("");
access.addEventListener("change", ({ detail }) => route(detail));
addEventListener("hashchange", () => route());
route();
