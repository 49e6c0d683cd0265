// A plot or a file from the workspace. Its content is only ever an <img>, or a download.

const UNITS = ["byte", "kilobyte", "megabyte"];
const SAVE_MS = 60_000; // The browser reads a blob some time after the click.

/** The transcript's entry for a `file.shown` event. */
export function shownFile(call, event) {
  const { name, size, media_type } = event;
  const save = element("button", { textContent: "Download", ariaLabel: `Download ${name}` });
  const caption = element("figcaption", { className: "row" });
  caption.append(
    element("bdi", { className: "name", textContent: name }),
    element("span", { className: "size", textContent: sizeOf(size) }),
    save,
  );
  const problem = element("p", { className: "error" });
  const figure = element("figure", { className: "shown" });
  figure.append(caption, problem);

  let file = null;
  async function load() {
    if (file) return file;
    problem.textContent = "";
    save.disabled = true;
    try {
      file = await call.fetchFile(event);
      if (file.imageUrl) {
        const image = element("img", { src: file.imageUrl, alt: name });
        image.onerror = () => image.remove(); // It is not what its name says, but can be saved.
        figure.prepend(image);
      }
    } catch (error) {
      problem.textContent = `It could not be fetched. ${error.message}`;
    }
    save.disabled = false;
    return file;
  }

  save.onclick = async () => {
    if (!(await load())) return;
    const href = URL.createObjectURL(file.blob);
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
  };
  // Anything else waits for a click, since it would compete with the call's audio.
  if (media_type.startsWith("image/")) load();
  return figure;
}

function sizeOf(bytes) {
  const power = bytes < 1e3 ? 0 : bytes < 1e6 ? 1 : 2;
  const style = { style: "unit", unit: UNITS[power], unitDisplay: power ? "short" : "long" };
  return (bytes / 1e3 ** power).toLocaleString("en", { ...style, maximumFractionDigits: 1 });
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}
