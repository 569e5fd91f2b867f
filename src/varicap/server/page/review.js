// The folder's thumbnails, and captioning or checking them all in the background.

import { $, bounded, call, captionCount, element, escaped, marked, model, percent, pictureOf, show } from "./shared.js";
import { Sheet } from "./sheet.js";

const TILES_AT_ONCE = 48;
const REFRESH_MILLISECONDS = 3000;
const RANKS = { captioned: 0, uncaptioned: 1, unreadable: 2, reviewed: 3 };

const entries = new Map();
const tiles = new Map();
let listed = [];
let running = false;
let lastFound = "";
let nextRefresh = Infinity;

export const sheet = new Sheet(update, (id) => {
  const [before, placeOf] = [listed, (entries) => entries.findIndex((each) => each.id === id)];
  list(Math.max(TILES_AT_ONCE, tiles.size));
  // A review sends a photo to the list's end, and the person stays where the work is.
  const hasLeft = placeOf(listed) < 0 || placeOf(listed) > placeOf(before);
  const near = hasLeft ? before[placeOf(before) + 1]?.id : id;
  (tiles.get(near) ?? tiles.get(id) ?? $("#grid button") ?? $("#search")).focus();
});

export async function load() {
  const started = performance.now();
  nextRefresh = Infinity;
  try {
    const found = await call("GET", "photos");
    if (lastFound === (lastFound = JSON.stringify(found))) return;
    entries.clear();
    for (const entry of found) entries.set(entry.id, entry);
    list(Math.max(TILES_AT_ONCE, tiles.size));
  } catch (error) {
    show($("#job-trouble"), error.message);
  } finally {
    // A large folder is slow to read, and is read less often.
    nextRefresh = performance.now() + Math.max(REFRESH_MILLISECONDS, 20 * (performance.now() - started));
  }
}

export function showProgress({ progress, changed }) {
  for (const entry of changed) {
    update(entry);
    sheet.arrived(entry);
  }
  if (running && !progress.running) nextRefresh = 0;
  if (performance.now() > nextRefresh && !(sheet.dialog.open || document.hidden || $("#review").hidden)) load();
  running = progress.running;
  Object.assign($("#stop"), { hidden: !running, textContent: progress.stopping ? "Stopping after this photo…" : "Stop" });
  Object.assign($("#progress"), { hidden: !running, max: progress.total || 1, value: progress.done });
  show($("#time-left"), running && `${progress.done} of ${progress.total}${timeLeft(progress.seconds_left)}`);
  const skipped = progress.skipped.length && `Skipped ${progress.skipped.length}. ${progress.skipped[0]}`;
  if (progress.error || skipped) show($("#job-trouble"), progress.error ? `Captioning stopped. ${progress.error}` : skipped);
  count();
}

function timeLeft(seconds) {
  if (seconds === null) return "";
  const [amount, unit] = seconds < 90 ? [seconds, "s"] : seconds < 5400 ? [seconds / 60, "min"] : [seconds / 3600, "h"];
  return `, about ${Math.ceil(amount)} ${unit} left`;
}

function update(entry) {
  lastFound = "";
  if (entries.has(entry.id)) Object.assign(entries.get(entry.id), entry);
  if (tiles.has(entry.id)) label(tiles.get(entry.id), entry);
}

function count() {
  const counts = { uncaptioned: 0, captioned: 0, reviewed: 0 };
  for (const { state } of entries.values()) counts[state] = (counts[state] ?? 0) + 1;
  if (lastFound || entries.size) show($("#counts"), entries.size && Object.entries(counts).map(([state, n]) => `${n.toLocaleString("en")} ${state}`).join(" · "));
  const due = { "#caption-all": counts.uncaptioned, "#check-all": [...entries.values()].some(isUnchecked) };
  // Unlike `disabled`, this leaves the focus where it is.
  for (const [button, isDue] of Object.entries(due)) $(button).ariaDisabled = !isDue || running || model.state !== "ready";
}

function isUnchecked({ state, judge, captions, verdicts }) {
  return state === "captioned" && (judge !== model.judge || !captions.every((each) => Object.hasOwn(verdicts, each)));
}

// Its caption that is least likely to be true, as [caption, [truth, doubts]].
function weakest(entry) {
  return Object.entries(entry.verdicts).filter(([, [truth]]) => truth !== null).sort(([, a], [, b]) => a[0] - b[0])[0];
}

const folded = (text) => text.normalize("NFC").toLowerCase();

// A pattern for each word, which must start a word. Numbers, and scripts without spaces, may be anywhere.
function searched(query) {
  return (folded(query).match(/\S+/g) ?? []).map((word) => {
    const start = /^[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}]/u.test(word) ? "(?<![\\p{L}\\p{M}])" : "";
    return new RegExp(start + escaped(word), "u");
  });
}

function list(shown = TILES_AT_ONCE) {
  const [states, words] = [$("#filter").value.split(" "), searched($("#search").value)];
  const mentions = (entry) => {
    const text = words.length ? folded([entry.name, ...entry.captions].join("\n")) : "";
    return words.every((word) => word.test(text));
  };
  listed = [...entries.values()].filter((entry) => (!states[0] || states.includes(entry.state)) && mentions(entry));
  if ($("#order").value === "doubt") {
    // Photos that no judge has seen come after, by the model's agreement with itself.
    const sureness = new Map(listed.map((entry) => [entry, weakest(entry)?.[1][0] ?? 2 + (entry.agreement ?? 1e9)]));
    listed.sort((a, b) => RANKS[a.state] - RANKS[b.state] || sureness.get(a) - sureness.get(b));
  }
  const focused = [...tiles].find(([, tile]) => tile === document.activeElement)?.[0];
  const earlier = new Map(tiles);
  tiles.clear();
  $("#grid").replaceChildren();
  extend(shown, earlier);
  tiles.get(focused)?.focus({ preventScroll: true });
  const nothing = entries.size ? "No photo fits this search and filter." : "This folder has no photos. Add some.";
  show($("#grid-empty"), !listed.length && nothing);
  count();
}

function extend(more = TILES_AT_ONCE, earlier = new Map()) {
  for (const entry of listed.slice(tiles.size, tiles.size + more)) {
    const tile = earlier.get(entry.id) ?? newTile(entry.id);
    label(tile, entry);
    tiles.set(entry.id, tile);
    $("#grid").append(element("li", {}, tile));
  }
}

function newTile(id) {
  // The server learns that a photo is damaged when it is asked for the picture.
  const onerror = () => call("GET", `photos/${id}`).then(update, () => {});
  const parts = ["state", "name", "first"].map((className) => element("span", { className, dir: "auto" }));
  const picture = element("img", { alt: "", loading: "lazy", onerror });
  const onclick = async () => (await sheet.open([entries.get(id)], listed)) || load();
  return element("button", { onclick }, picture, ...parts);
}

function label(tile, entry) {
  const [picture, src] = [$("img", tile), pictureOf(entry, "small")];
  if (picture.getAttribute("src") !== src) picture.src = src;
  tile.title = entry.problem ?? "";
  tile.dataset.state = $(".state", tile).textContent = entry.state;
  Object.assign($(".name", tile), { textContent: entry.name, title: entry.name });
  const [caption, [truth, doubts]] = (entry.state === "captioned" && weakest(entry)) || [entry.problem ?? entry.captions[0] ?? "", []];
  $(".first", tile).replaceChildren(...(doubts ? [`${percent(truth)} · `, ...marked(caption, doubts)] : [caption]));
}

async function direct(method, task) {
  show($("#job-trouble"), "");
  try {
    await call(method, "captioning", task);
    running = true; // so that the list is read again when it ends, however soon
  } catch (error) {
    show($("#job-trouble"), error.message);
  }
}

const setting = () => ({ n: captionCount($("#all-n")), diversity: bounded($("#all-diversity")) });

$("#search").oninput = $("#filter").onchange = $("#order").onchange = () => list();
$("#all-n").onchange = $("#all-diversity").onchange = setting;
$("#caption-all").onclick = ({ target }) => target.ariaDisabled === "false" && direct("POST", setting());
$("#check-all").onclick = ({ target }) => target.ariaDisabled === "false" && direct("POST", { checking: true });
$("#stop").onclick = () => direct("DELETE");
$("#grid").onkeydown = (event) => {
  const columns = getComputedStyle($("#grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const all = [...tiles.values()];
  if (!step || event.altKey) return;
  event.preventDefault();
  all[all.indexOf(event.target) + step]?.focus();
};
new IntersectionObserver(([end]) => end.isIntersecting && extend(), { rootMargin: "600px" }).observe($("#more"));
