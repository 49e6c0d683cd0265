// Times, amounts and states, as an operator reads them.

import { h } from "./dom.js";

export const ACTIVE = ["starting", "running", "paused", "stopping"];

const STATUS_TONES = { running: "live", starting: "live", paused: "warn", error: "bad" };
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const SIZES = ["B", "kB", "MB", "GB"];

export const date = (ms) => DATE.format(ms);
export const number = (value) => Math.round(value).toLocaleString("en");

/** A code as words. A reason may also be a sentence, whose underscores belong to names in it. */
export const words = (code) => (/^[a-z_]+$/.test(code) ? code.replaceAll("_", " ") : code);

/** A place in a call, as in 1:05. */
export function clock(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const two = (part) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(seconds % 60)}`;
}

export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), SIZES.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${SIZES[power]}`;
}

/** How long a session has run, or ran. */
export function length({ status, started_at_ms: from, stopped_at_ms: to }) {
  const until = ACTIVE.includes(status) ? Date.now() : to;
  return from && until ? clock(until - from) : "–";
}

export function statusPill(status) {
  return h("span", { className: `pill ${STATUS_TONES[status] ?? ""}` }, status);
}

export function labelChips(labels) {
  return Object.entries(labels).map(([key, value]) => h("code.chip", `${key}=${value}`));
}
