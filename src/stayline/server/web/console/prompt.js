// The prompt of the agent that is being talked to. A change is for that call, and is not saved.

import { button, card, h, problemBox } from "./dom.js";

export function promptEditor() {
  const problem = problemBox();
  const text = h("textarea", { ariaLabel: "Instructions", dir: "auto", oninput: () => render() });
  const note = h("p.hint", { ariaLive: "polite" });
  const apply = button("Apply", () => problem.attempt(send), { className: "primary" });
  const reset = button("Reset", () => {
    text.value = configured;
    render();
  });
  let configured = ""; // The agent's own.
  let inForce = ""; // The call's.
  let api = null;

  async function send() {
    const instructions = text.value;
    if (!api || instructions === inForce) return;
    await api.command("update", { agent: { instructions } });
    inForce = instructions;
    render();
  }

  function advice() {
    if (api && text.value !== inForce) return "Not applied yet. Apply it, or press Ctrl+Enter.";
    if (text.value === configured) return "Change it before or during a call. It is not saved.";
    return api ? "Applied, from the next reply on." : "Your next call here will use this.";
  }

  // `disabled` would drop the keyboard's focus from the button that was just pressed.
  function render() {
    apply.ariaDisabled = String(!api || text.value === inForce);
    reset.ariaDisabled = String(text.value === configured);
    if (note.textContent !== advice()) note.textContent = advice();
  }

  text.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) problem.attempt(send);
  };
  render();
  return {
    element: card("Prompt", text, h("div.row", note, reset, apply), problem.element),
    load(instructions) {
      text.value = instructions;
      configured = text.value; // The field has its own line endings.
      render();
    },
    async attach(session) {
      [api, inForce] = [session, configured];
      await problem.attempt(send);
      render();
    },
    detach() {
      api = null;
      render();
    },
  };
}
