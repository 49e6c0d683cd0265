// The list of sessions, and its search.

import { request } from "./api.js";
import { button, empty, fill, form, h, mirror, problemBox } from "./dom.js";
import { ACTIVE, date, labelChips, length, statusPill } from "./format.js";

const PAGE = 50;
const REFRESH_MS = 5_000;
const TYPING_MS = 250;
const STATUSES = {
  "": ["Any status", []],
  live: ["Live", ACTIVE],
  stopped: ["Stopped", ["stopped"]],
  error: ["Failed", ["error"]],
  idle: ["Not started", ["idle"]],
};

export function sessionsView(params, signal) {
  const problem = problemBox();
  const search = h("input", {
    type: "search",
    ariaLabel: "Search",
    placeholder: "Search",
    value: params.get("q") ?? "",
    autofocus: matchMedia("(pointer: fine)").matches,
  });
  const options = Object.entries(STATUSES).map(([value, [label]]) =>
    h("option", { value, selected: value === params.get("status") }, label),
  );
  const status = h("select", { ariaLabel: "Status" }, options);
  const body = h("tbody");
  const rows = mirror(body, makeRow, drawRow, (session) => session.id);
  const headings = ["Session", "Status", "Created", "Length", "Labels"].map((name) =>
    h("th", name),
  );
  const table = h("table.list.sessions", { hidden: true }, h("thead", h("tr", headings)), body);
  const nothing = h("div", empty("Loading…"));
  const more = button("Show more", () => load(page.next_cursor), { hidden: true });
  let page = { sessions: [] };
  let asked = 0;
  let answered = 0;
  let typing;

  async function load(cursor) {
    const mine = ++asked;
    try {
      const found = await find(search.value, STATUSES[status.value][1], cursor, signal);
      if (mine !== asked) return;
      page = { ...found, sessions: [...(cursor ? page.sessions : []), ...found.sessions] };
      problem.show();
    } catch (error) {
      if (mine !== asked) return;
      problem.show(error.message);
      if (error.code !== "unreachable") page = { sessions: [] };
    }
    answered = mine;
    rows.update(
      page.sessions.map((each) => ({ ...each, version: JSON.stringify(each) + length(each) })),
    );
    table.hidden = page.sessions.length === 0;
    more.hidden = !page.next_cursor;
    fill(nothing, table.hidden && whyEmpty());
  }

  function whyEmpty() {
    if (!problem.element.hidden) return empty("The sessions could not be listed");
    if (search.value.trim() || status.value) {
      return empty("No session matches", "Try fewer words, or any status.");
    }
    const talk = h("a", { href: "#/talk" }, "Talk to an agent");
    return empty("No sessions yet", talk, ", and the call will appear here.");
  }

  function searchNow() {
    clearTimeout(typing);
    if (signal.aborted) return;
    const given = Object.entries({ q: search.value, status: status.value }).filter(([, v]) => v);
    history.replaceState(
      null,
      "",
      `#/sessions${given.length ? "?" : ""}${new URLSearchParams(given)}`,
    );
    load();
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(searchNow, TYPING_MS);
  };
  status.onchange = searchNow;
  // Someone who has gone past the first page is reading, and would lose their place.
  const isReading = () => page.sessions.length > PAGE;
  const refresh = () => !document.hidden && !isReading() && answered === asked && load();
  const timer = setInterval(refresh, REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  load();

  const examples = ["name:NAME", "channel:NAME", "label=value"].map((text) => [
    h("code", text),
    ", ",
  ]);
  const element = h(
    "div.stack",
    h("h1", "Sessions"),
    form(".row", searchNow, search, status),
    h("p.hint", "Finds words that were said, ", examples, "or a session's id."),
    problem.element,
    h("div.card.flush", table, nothing),
    more,
  );
  return { element };
}

async function find(search, statuses, cursor, signal) {
  const terms = search.split(/\s+/).filter(Boolean);
  if (terms.length === 1 && /^ses_\w+$/.test(terms[0])) return findById(terms[0], signal);
  const query = [["limit", PAGE], ...statuses.map((status) => ["status", status])];
  const said = [];
  for (const term of terms) {
    const field = term.match(/^(name|channel):(.+)/);
    if (field) query.push(field.slice(1));
    else if (/^[^=]+=./.test(term)) query.push(["label", term]);
    else said.push(term);
  }
  if (said.length) query.push(["text", said.join(" ")]);
  if (cursor) query.push(["cursor", cursor]);
  return request("sessions", { query, signal });
}

async function findById(id, signal) {
  try {
    return { sessions: [await request(`sessions/${id}`, { signal })] };
  } catch (error) {
    if (error.code === "not_found") return { sessions: [] };
    throw error;
  }
}

function makeRow({ id, name }) {
  const link = h(
    "a.whole-row",
    { href: `#/sessions/${id}` },
    name ? h("bdi", name) : h("code", id),
  );
  return h(
    "tr",
    h("td", link, name && h("code.faint", id)),
    [1, 2, 3, 4].map(() => h("td")),
  );
}

function drawRow({ cells }, session) {
  const channel = session.channel && h("code.chip", `channel:${session.channel}`);
  fill(cells[1], statusPill(session.status));
  fill(cells[2], date(session.created_at_ms));
  fill(cells[3], length(session));
  fill(cells[4], channel, labelChips(session.labels));
}
