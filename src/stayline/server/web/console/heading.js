// The top of a session's view: what it is, and the buttons that export or stop it.

import { button, fill, h, save } from "./dom.js";
import { date, labelChips, statusPill, words } from "./format.js";

export function heading(api, problem) {
  const title = h("div.title");
  const exporter = (label, format) => {
    const fetchIt = () => api.ask("export", { query: { format }, blob: true });
    const download = async () => save(await fetchIt(), `${api.id}.${format}`);
    return button(label, () => problem.attempt(download));
  };
  const dialog = confirmStop(() => problem.attempt(() => api.command("stop")));
  const stop = button("Stop", () => dialog.showModal(), { className: "danger" });
  const actions = h(
    "div.row",
    exporter("Export JSON", "json"),
    exporter("Export WebVTT", "vtt"),
    stop,
  );
  let known = null;

  function update(info) {
    if (known === (known = info)) return;
    const { name, status, reason, phone, created_at_ms, labels } = info;
    const hasEnded = status === "stopped" || status === "error";
    const about = [
      name && h("code", api.id),
      date(created_at_ms),
      phone?.caller_number,
      hasEnded && reason && `Reason: ${words(reason)}`,
    ];
    stop.hidden = hasEnded;
    fill(
      title,
      h("div.row", h("h1", h("bdi", name ?? api.id)), statusPill(status)),
      h(
        "p.about",
        about.map((each) => each && h("span", each)),
        labelChips(labels),
      ),
    );
  }

  return { element: h("header.heading", title, actions, dialog), update };
}

function confirmStop(stop) {
  const close = () => dialog.close();
  const confirm = () => {
    close();
    stop();
  };
  const dialog = h(
    "dialog",
    { ariaLabel: "Stop this session?" },
    h("h2", "Stop this session?"),
    h("p.faint", "The caller is cut off, and the workspace's programs end. Its history is kept."),
    h(
      "div.row",
      button("Cancel", close),
      button("Stop the session", confirm, { className: "danger" }),
    ),
  );
  return dialog;
}
