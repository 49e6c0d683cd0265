// A workspace's files. One is shown as text or as a picture, and never as a page.

import { button, empty, fill, h, picture, problemBox, save } from "./dom.js";
import { date, size } from "./format.js";

const MAX_ENTRIES = 2_000;
const TEXT_BYTES = 200_000;
const IMAGE_BYTES = 16_000_000;
const IMAGES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" };

export function filesPane({ api }) {
  const problem = problemBox();
  const crumbs = h("nav.crumbs", { ariaLabel: "Folder" });
  const listing = h("div.listing", { tabIndex: -1 }, empty("Loading…"));
  const preview = h("section.card.preview", { ariaLabel: "Preview" });
  let folder = "/workspace";
  let chosen = null;

  const content = (path) => api.ask("workspace/file", { query: { path }, blob: true });
  const quiet = (label, action) =>
    button(label, () => problem.attempt(action), { className: "quiet" });

  async function list(path) {
    const { entries, truncated } = await api.operate("fs.list", { path, limit: MAX_ENTRIES });
    const hadFocus = [crumbs, listing].some((part) => part.contains(document.activeElement));
    const isFolder = (entry) => entry.type === "directory";
    const names = path.split("/").filter(Boolean);
    const crumb = (name, index) => quiet(name, () => list(`/${names.slice(0, index).join("/")}`));
    folder = path;
    entries.sort((a, b) => isFolder(b) - isFolder(a) || a.name.localeCompare(b.name));
    fill(crumbs, ["/", ...names].map(crumb));
    fill(
      listing,
      entries.length
        ? h("table.list", h("tbody", entries.map(row)))
        : empty("This folder is empty"),
      truncated && h("p.hint", `Only the first ${MAX_ENTRIES} are listed.`),
    );
    if (hadFocus) listing.focus();
  }

  function row(entry) {
    const { name, path, type, target } = entry;
    const opener = quiet(h("bdi", type === "directory" ? `${name}/` : name), async () => {
      if (type === "directory") return list(path);
      if (
        type === "symlink" &&
        (await list(path).then(
          () => true,
          () => false,
        ))
      )
        return;
      await show(entry);
    });
    opener.classList.add("whole-row", type);
    return h(
      "tr",
      h("td", opener, target && h("bdi.faint", ` → ${target}`)),
      h("td", type === "file" && size(entry.size)),
      h("td", date(entry.modified_at_ms)),
    );
  }

  async function show(entry) {
    chosen = entry;
    const body = await viewOf(entry);
    if (chosen !== entry) return;
    const download = () => problem.attempt(async () => save(await content(entry.path), entry.name));
    const offer = button("Download", download, { className: "small" });
    fill(preview, h("div.row", h("h2", h("bdi", entry.name)), offer), body);
    preview.scrollIntoView({ block: "nearest" });
  }

  async function viewOf({ path, name, size: bytes }) {
    const kind = name.toLowerCase().split(".").at(-1);
    if (Object.hasOwn(IMAGES, kind) && bytes <= IMAGE_BYTES) {
      return picture(await content(path), `image/${IMAGES[kind]}`, name);
    }
    try {
      const { content: text, truncated } = await api.operate("fs.read", {
        path,
        length: TEXT_BYTES,
      });
      if (!text) return empty("This file is empty");
      if (text.includes("\0")) return empty("This file is not text", "Download it to open it.");
      const rest =
        truncated && h("p.hint", `This is the first ${size(TEXT_BYTES)} of ${size(bytes)}.`);
      return [h("pre", { tabIndex: 0 }, text), rest];
    } catch (error) {
      return empty("This file cannot be shown", error.message);
    }
  }

  const refresh = () => problem.attempt(() => list(folder));
  const browser = h(
    "section.card.flush",
    { ariaLabel: "Files" },
    h("div.row.toolbar", crumbs, button("Refresh", refresh, { className: "small" })),
    listing,
  );
  fill(preview, empty("No file is open", "Choose one to see it here."));
  refresh();
  return { element: h("div.stack", problem.element, h("div.columns.even", browser, preview)) };
}
