// The tool calls that wait for a person.

import { button, h, mirror, problemBox } from "./dom.js";
import { date } from "./format.js";

export function approvals(story, api) {
  const element = h("div.stack.approvals", { ariaLive: "polite" });
  const requests = mirror(element, makeRequest, () => {});

  function makeRequest({ call_id, name, arguments: given, expires_at_ms }) {
    const problem = problemBox();
    const reason = h("input", {
      ariaLabel: "Reason",
      placeholder: "Reason (optional)",
      maxLength: 2000,
    });
    const decide = (approved) => () =>
      problem.attempt(() => api.command("approve", { call_id, approved, reason: reason.value }));
    return h(
      "section.card.approval",
      { ariaLabel: `Approval of ${name}` },
      h("h2", h("code", name), " waits for your approval"),
      h("pre", given),
      h(
        "div.row",
        reason,
        button("Deny", decide(false), { className: "danger" }),
        button("Approve", decide(true), { className: "primary" }),
      ),
      h("p.hint", `If nobody decides, it is denied on ${date(expires_at_ms)}.`),
      problem.element,
    );
  }

  return { element, update: () => requests.update([...story.approvals.values()]) };
}
