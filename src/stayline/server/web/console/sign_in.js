// Asks for an API key, and keeps it only once the server has taken it.

import { request, setKey } from "./api.js";
import { form, h, problemBox } from "./dom.js";

const REFUSALS = {
  unauthorized: "The server does not know that key. Copy it again, whole.",
  forbidden: "That is a token for talking. The console needs an API key.",
};

export function signInView(refusal) {
  const problem = problemBox();
  const input = h("input", {
    type: "password",
    ariaLabel: "API key",
    placeholder: "API key",
    autocomplete: "off",
    required: true,
    autofocus: true,
  });

  async function signIn() {
    const bearer = input.value.trim();
    if (!/^[ -~]+$/.test(bearer)) throw new Error(REFUSALS.unauthorized);
    await request("sessions", { query: { limit: 1 }, bearer }).catch((error) => {
      throw new Error(REFUSALS[error.code] ?? error.message);
    });
    setKey(bearer);
  }

  problem.show(refusal);
  const element = form(
    ".sign-in",
    () => problem.attempt(signIn),
    h("h1", "Sign in to the console"),
    h("p.faint", "Paste an API key. It is kept until this tab closes."),
    h("div.row", input, h("button.primary", "Sign in")),
    problem.element,
    h(
      "p.hint",
      h("code", "stayline serve"),
      " says where its key is, and ",
      h("code", "stayline keys"),
      " makes more.",
    ),
  );
  return { element };
}
