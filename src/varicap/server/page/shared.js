// Text from files and models reaches the page only through textContent and value.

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

export const captionCount = (field) => Math.min(20, Math.max(1, Math.round(field.value) || 5));

export const percent = (truth) => `${Math.round(100 * truth)}%`;

// Its address changes with the picture, since browsers keep what they have shown.
export const pictureOf = ({ id, version }, size) => `page/photos/${id}/${size}.jpg?v=${version.split("-")[0]}`;

// A caption's text, with a mark around each doubted word.
export function marked(caption, doubts) {
  const parts = caption.split(/([\p{L}\p{M}\p{N}_-]+)/u);
  return parts.map((part) => (doubts.includes(part) ? element("mark", { textContent: part }) : part));
}

export async function call(method, path, body) {
  const json = body && !(body instanceof FormData);
  const headers = json ? { "Content-Type": "application/json" } : {};
  let reply;
  try {
    reply = await fetch(`page/${path}`, { method, headers, body: json ? JSON.stringify(body) : body });
  } catch {
    throw Object.assign(new Error("The server doesn't answer. Is varicap serve still running?"), { status: 0 });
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
