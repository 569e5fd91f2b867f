// The two views, trying a photo, and following the server's state.

import { Editor } from "./editor.js";
import * as review from "./review.js";
import { $, call, model, show } from "./shared.js";

const POLL_MILLISECONDS = 700;
const MAX_UPLOAD_BYTES = 32 << 20;

const editor = new Editor($("#try-editor"), remember);
let picked = 0; // so that a slow photo doesn't replace a later one
let folder; // undefined until the server has answered, and null if it has none
let finished = 0;

function showView() {
  const view = ["#try", "#review"].includes(location.hash) ? location.hash : folder ? "#review" : "#try";
  for (const link of document.querySelectorAll("nav a")) {
    $(link.hash).hidden = link.hash !== view;
    link.ariaCurrent = link.hash === view ? "page" : null;
  }
  $("#no-folder").hidden = Boolean(folder);
  $("#folder").hidden = !folder;
  if (view === "#review" && folder) review.load();
}

async function tryPhoto(file) {
  if (!file || review.sheet.dialog.open) return;
  location.hash = "#try";
  const [turn, form] = [++picked, new FormData()];
  form.append("photo", file);
  try {
    if (file.size > MAX_UPLOAD_BYTES) throw new Error("This photo is over 32 MiB, which is the limit.");
    const src = await call("POST", "pictures", form);
    if (turn !== picked) return;
    Object.assign($("#try-photo"), { hidden: false, src });
  } catch (error) {
    return turn === picked && show($("#try-trouble"), error.message);
  }
  showEditor();
  editor.openAnother(file.name, (seed) => call("POST", `pools?seed=${seed}`, form));
  editor.suggest();
}

function showEditor() {
  $("#try-empty").hidden = $("#try-trouble").hidden = true;
  $("#try-editor").hidden = false;
}

// No file holds these captions, so the tab keeps a person's own through a reload.
function remember() {
  if (editor.hasOwn) sessionStorage.tried = JSON.stringify({ name: editor.name, captions: editor.captions });
}

function restore() {
  if (!sessionStorage.tried) return;
  showEditor();
  editor.open(JSON.parse(sessionStorage.tried), () => Promise.reject(new Error("Pick the photo again for suggestions.")));
}

async function poll() {
  try {
    const status = await call("GET", `status?since=${finished}`);
    [model.state, model.judge, finished] = [status.state, status.judge, status.finished];
    const words = { loading: `Loading ${status.model}…`, ready: status.model, failed: "No model" };
    show($("#model"), words[status.state]);
    $("#model").className = status.state === "loading" ? "busy" : status.state;
    show($("#trouble"), status.state === "failed" && status.detail);
    if (folder !== status.folder) {
      folder = status.folder;
      if (folder) document.title = `${folder} · varicap`;
      showView();
    }
    if (folder) review.showProgress(status);
  } catch (error) {
    show($("#trouble"), error.message);
    Object.assign($("#model"), { textContent: "Not connected", className: "failed" });
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

$("#file").onchange = (event) => {
  tryPhoto(event.target.files[0]);
  event.target.value = ""; // or the same file couldn't be picked again
};
addEventListener("hashchange", showView);
addEventListener("paste", ({ target, clipboardData }) => {
  // Text that is copied from a spreadsheet comes with a picture of itself.
  if (!(target.matches("textarea, input") && clipboardData.getData("text/plain"))) tryPhoto(clipboardData.files[0]);
});
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  tryPhoto(event.dataTransfer.files[0]);
});
addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, input[type=search]");
  if (event.code !== "KeyZ" || !(event.altKey || (!typing && (event.ctrlKey || event.metaKey)))) return;
  event.preventDefault();
  (review.sheet.dialog.open ? review.sheet.editor : editor).undo();
});
restore();
poll();
