// The recording. It leaves long gaps out, so its spans map the clock to the file and back.

import { button, fill, h, problemBox, save } from "./dom.js";
import { clock } from "./format.js";

const REFRESH_MS = 2_500;

/** `onTime` gets the clock time of what is being played. `isGrowing` says if more may be added. */
export function player(api, onTime, isGrowing) {
  const audio = h("audio");
  const problem = problemBox();
  const toggle = button("Play", () => (audio.paused ? play(slider.valueAsNumber) : audio.pause()), {
    className: "primary small play",
  });
  const slider = h("input", { type: "range", ariaLabel: "Position", step: "any", value: 0 });
  const position = h("span.when");
  const download = () => problem.attempt(async () => save(await load(), `${api.id}.wav`));
  const saver = button("WAV", download, {
    className: "small",
    ariaLabel: "Download the recording",
  });
  const controls = h("div.row.player", { hidden: true }, toggle, slider, position, saver, audio);
  const absent = h("p.hint", { hidden: true });
  const advice = [
    "No recording. To record an agent's voice calls, set ",
    h("code", "record = true"),
    ".",
  ];
  let spans = [];
  let loaded = null; // The promise of the file, and the length that it had then.
  let wanted = 0; // Counts requests to play, since only the latest is carried out.

  const lengthMs = () => (spans.length ? spans.at(-1).offset_ms + spans.at(-1).duration_ms : 0);

  async function refresh() {
    try {
      spans = await api.ask("recording/spans");
    } catch (error) {
      if (error.code !== "unreachable" && !api.signal.aborted) problem.show(error.message);
      return;
    }
    controls.hidden = spans.length === 0;
    absent.hidden = spans.length > 0;
    fill(absent, isGrowing() ? "The recording appears here a few seconds into the call." : advice);
    slider.max = lengthMs();
    label();
  }

  /** The file may be large, so it is fetched only when it is wanted. */
  function load() {
    if (loaded?.lengthMs === lengthMs()) return loaded.file;
    const file = api.ask("recording", { blob: true }).then(async (blob) => {
      URL.revokeObjectURL(audio.src);
      audio.src = URL.createObjectURL(new Blob([blob], { type: "audio/wav" }));
      await new Promise((resolve, reject) => {
        audio.onloadedmetadata = resolve;
        audio.onerror = () => reject(new Error("This browser cannot play the recording."));
      });
      return blob;
    });
    file.catch(() => (loaded = null));
    loaded = { file, lengthMs: lengthMs() };
    return file;
  }

  async function play(offsetMs) {
    const mine = ++wanted;
    toggle.textContent = "Loading";
    await problem.attempt(async () => {
      await load();
      if (mine !== wanted) return;
      audio.currentTime = offsetMs < lengthMs() - 50 ? offsetMs / 1000 : 0;
      await audio.play();
    });
    label();
  }

  function label() {
    toggle.textContent = audio.paused ? "Play" : "Pause";
    position.textContent = `${clock(slider.valueAsNumber)} / ${clock(lengthMs())}`;
    slider.ariaValueText = position.textContent;
  }

  function moveTo(offsetMs) {
    const span = spans.findLast((each) => each.offset_ms <= offsetMs) ?? spans[0];
    slider.value = offsetMs;
    label();
    if (span) onTime(span.at_ms + offsetMs - span.offset_ms);
  }

  /** Plays from a time on the clock, or from the next sound after it, if there is any. */
  async function playFrom(atMs) {
    if (isGrowing()) await refresh();
    const span = spans.find((each) => atMs < each.at_ms + each.duration_ms);
    if (span) play(span.offset_ms + Math.max(0, atMs - span.at_ms));
    else audio.pause();
  }

  audio.onplay = audio.onpause = audio.onemptied = label;
  audio.ontimeupdate = () => audio.paused || moveTo(audio.currentTime * 1000);
  audio.onended = () => moveTo(lengthMs());
  slider.oninput = () => {
    audio.currentTime = slider.valueAsNumber / 1000;
    moveTo(slider.valueAsNumber);
  };
  const timer = setInterval(() => isGrowing() && refresh(), REFRESH_MS);
  refresh();
  api.signal.addEventListener("abort", () => {
    clearInterval(timer);
    audio.pause();
    URL.revokeObjectURL(audio.src);
  });
  return { element: h("div.recording", controls, absent, problem.element), playFrom };
}
