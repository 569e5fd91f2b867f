// Text from files and models reaches the page only through textContent and value.

const LETTERS_BEFORE_A_DOUBT = 20;

export const NO_ANSWER = "The server doesn't answer. Is varicap serve still running?";

export const $ = (selector, parent = document) => parent.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function show(target, text) {
  target.hidden = !text;
  if (target.textContent !== (text || "")) target.textContent = text || "";
}

// Brings a box's number within its limits, and returns it.
export function bounded(field, round = Number) {
  const number = round(field.value || field.defaultValue);
  return (field.value = Math.min(field.max, Math.max(field.min, number)));
}

export const captionCount = (field) => bounded(field, Math.round);

export const percent = (truth) => `${Math.round(100 * truth)}%`;

// Its address changes with the picture, since browsers keep what they have shown.
export const pictureOf = ({ id, version }, size) => `page/photos/${id}/${size}.jpg?v=${version.split("-")[0]}`;

export const escaped = (text) => text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");

// A caption with a mark around each doubted word. It starts late enough for a thumbnail to show the first.
export function marked(caption, doubts) {
  const letter = "[\\p{sc=Latin}\\p{sc=Greek}\\p{sc=Cyrillic}\\p{M}\\p{N}]";
  const words = doubts.filter(Boolean).map(escaped).sort((a, b) => b.length - a.length).join("|");
  const parts = words ? caption.split(new RegExp(`(?<!${letter})(${words})(?!${letter})`, "iu")) : [caption];
  if (parts[1] && parts[0].length > LETTERS_BEFORE_A_DOUBT) parts[0] = `…${parts[0].slice(-LETTERS_BEFORE_A_DOUBT).replace(/^\S*\s/, "")}`;
  return parts.map((part, place) => (place % 2 ? element("mark", { textContent: part }) : part));
}

export async function call(method, path, body) {
  const json = body && !(body instanceof FormData);
  const headers = json ? { "Content-Type": "application/json" } : {};
  let reply;
  try {
    reply = await fetch(`page/${path}`, { method, headers, body: json ? JSON.stringify(body) : body });
  } catch {
    throw Object.assign(new Error(NO_ANSWER), { status: 0 });
  }
  const content = await reply.json().catch(() => undefined);
  if (reply.ok && content !== undefined) return content;
  const cause = content?.detail ?? `The server failed (${reply.status}).`;
  throw Object.assign(new Error(cause), { status: reply.status, current: content?.current });
}

// The model's state, which main.js keeps up to date.
export const model = { state: "loading", judge: null };

export async function modelSettled() {
  while (model.state === "loading") await new Promise((resolve) => setTimeout(resolve, 200));
}
