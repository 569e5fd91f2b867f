// Trying photos. No file holds their captions, so the tab keeps each photo's draft, also through a reload.

import { Assistant } from "./assistant.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { $, call, element, show } from "./shared.js";

const MAX_UPLOAD_BYTES = 32 << 20;
const STORED = "photo ";

export const editor = new Editor($("#try-editor"));
const photos = new Map(); // by id, each one's {id, small, large, file, assistant}
let picked = 0; // so that a slow photo doesn't replace a later one

export async function tryPhoto(file) {
  const turn = ++picked;
  try {
    if (file.size > MAX_UPLOAD_BYTES) throw new Error("This photo is over 32 MiB, which is the limit.");
    const { id, small, large } = await upload("pictures", file);
    if (turn !== picked) return;
    const photo = photos.get(id) ?? add({ id, small }, new Draft(file.name, { setting: editor.setting }));
    open(Object.assign(photo, { large, file }));
    if (!editor.draft.captions.length) photo.assistant.suggest();
  } catch (error) {
    if (turn === picked) show($("#try-trouble"), error.message);
  }
}

function upload(task, file, fields = {}) {
  if (!file) throw new Error("Pick the photo again, since the model needs it for that.");
  const form = new FormData();
  form.append("photo", file);
  form.append("fields", JSON.stringify(fields));
  return call("POST", task, form);
}

function add(photo, draft) {
  photo.assistant = new Assistant(draft, (task, fields) => upload(task, photo.file, fields));
  draft.addEventListener("change", () => store(photo));
  photos.set(photo.id, photo);
  return photo;
}

function open(photo) {
  const others = [...photos.values()].filter((each) => each !== photo);
  for (const { id } of others.filter((each) => !each.assistant.draft.hasOwn)) {
    photos.delete(id);
    sessionStorage.removeItem(STORED + id);
  }
  $("#earlier ul").replaceChildren(...others.filter(({ id }) => photos.has(id)).map(tile));
  $("#earlier").hidden = photos.size < 2;
  Object.assign($("#try-photo"), { hidden: false, src: photo.large ?? photo.small, title: photo.assistant.draft.name });
  $("#try-empty").hidden = $("#try-trouble").hidden = true;
  $("#try-editor").hidden = false;
  editor.open(photo.assistant);
  keep("shown", photo.id);
  keep("large", photo.large ?? "");
  store(photo);
}

function tile(photo) {
  const onclick = () => {
    picked += 1;
    open(photo);
    editor.focus();
  };
  const { name } = photo.assistant.draft;
  return element("li", {}, element("button", { onclick, title: name }, element("img", { src: photo.small, alt: name })));
}

function store({ id, small, assistant: { draft } }) {
  if (photos.get(id)?.assistant.draft !== draft) return;
  const { name, state, pool } = draft;
  keep(STORED + id, JSON.stringify({ id, small, name, state, pool, verdicts: Object.fromEntries(draft.verdicts) }));
}

function keep(key, value) {
  try {
    sessionStorage.setItem(key, value);
  } catch {
    const hadPicture = sessionStorage.getItem("large") !== null;
    sessionStorage.removeItem("large"); // captions come first
    if (key === "large") return;
    if (hadPicture) keep(key, value);
    else show($("#try-trouble"), "This tab is full, and these captions won't outlast a reload. Download them, and go on in a new tab.");
  }
}

for (const key of Object.keys(sessionStorage).filter((each) => each.startsWith(STORED))) {
  const { id, small, name, state, pool, verdicts } = JSON.parse(sessionStorage.getItem(key));
  add({ id, small }, Object.assign(new Draft(name, state, verdicts), { pool }));
}
const shown = photos.get(sessionStorage.getItem("shown"));
if (shown) open(Object.assign(shown, { large: sessionStorage.getItem("large") || undefined }));
