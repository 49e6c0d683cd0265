// A session's settings, providers and usage.

import { card, fill, h } from "./dom.js";
import { date, duration, labelChips, number, words } from "./format.js";

export function detailsPane() {
  const element = h("div.cards");
  let known = "";

  function update(info) {
    if (known === (known = JSON.stringify(info))) return;
    const { agent, usage, phone, workspace, stages } = info;
    fill(
      element,
      facts("Session", session(info)),
      usage && facts("Usage", used(usage)),
      stages.length > 0 && facts("Providers", stages.map(provider)),
      phone &&
        facts(
          "Phone",
          Object.entries(phone).map(([key, v]) => [words(key), data(v)]),
        ),
      workspace && facts("Workspace", computer(workspace)),
      agent.instructions && card("Prompt", h("pre", agent.instructions)),
    );
  }

  return { element, update };
}

function facts(title, pairs) {
  const known = (Array.isArray(pairs) ? pairs : Object.entries(pairs)).filter(
    ([, v]) => v?.length !== 0 && v,
  );
  return card(
    title,
    h(
      "dl.facts",
      known.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
  );
}

function data(value) {
  if (typeof value !== "object" || value === null) return value;
  return Object.keys(value).length > 0 && h("pre", JSON.stringify(value, null, 2));
}

function session(info) {
  return {
    Id: h("code", info.id),
    Project: info.project,
    Agent: info.agent.extends,
    Language: info.agent.language,
    Channel: info.channel,
    Labels: labelChips(info.labels),
    Created: date(info.created_at_ms),
    Stopped: info.stopped_at_ms && date(info.stopped_at_ms),
    Reason: info.reason && words(info.reason),
    Caller: info.caller_connected ? "Connected" : "Not connected",
    Worker: info.worker && h("code", info.worker),
    Variables: data(info.variables),
    Metadata: data(info.metadata),
  };
}

function used(usage) {
  const tokens = (count) => `${number(count)}${usage.tokens_estimated ? " (estimated)" : ""}`;
  return {
    "Input tokens": tokens(usage.input_tokens),
    "Output tokens": tokens(usage.output_tokens),
    "Characters spoken": number(usage.characters),
    "Audio in": duration(usage.audio_in_seconds * 1000),
    "Audio out": duration(usage.audio_out_seconds * 1000),
  };
}

function provider({ role, provider, model, stands_in_for }) {
  const standIn = stands_in_for && `in place of ${stands_in_for}`;
  return [role, [provider, model, standIn].filter(Boolean).join(" · ")];
}

function computer({ state, image, enforced, allow_hosts, contexts, tools }) {
  return {
    State: state,
    Image: image,
    Isolation: enforced?.isolation,
    "Allowed hosts": allow_hosts.join(", ") || "None",
    Contexts: contexts.join(", "),
    Tools: tools.join(", "),
  };
}
