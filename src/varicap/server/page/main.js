// The two views, trying a photo, and following the server's state.

import { Editor } from "./editor.js";
import * as review from "./review.js";
import { $, call, model, show } from "./shared.js";

const POLL_MILLISECONDS = 700;
const MAX_UPLOAD_BYTES = 32 << 20;

const editor = new Editor($("#try-editor"));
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

function tryPhoto(file) {
  if (!file || review.sheet.dialog.open) return;
  location.hash = "#try";
  const picture = $("#try-photo");
  URL.revokeObjectURL(picture.src);
  Object.assign(picture, { hidden: false, src: URL.createObjectURL(file), onerror: () => (picture.hidden = true) });
  $("#try-empty").hidden = true;
  $("#try-editor").hidden = false;
  const form = new FormData();
  form.append("photo", file);
  editor.open([], () => {
    if (file.size > MAX_UPLOAD_BYTES) throw new Error("This photo is over 32 MiB, which is the limit.");
    return call("POST", "pools", form);
  });
  editor.suggest();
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

$("#file").onchange = (event) => tryPhoto(event.target.files[0]);
addEventListener("hashchange", showView);
addEventListener("paste", (event) => tryPhoto(event.clipboardData.files[0]));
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
poll();
