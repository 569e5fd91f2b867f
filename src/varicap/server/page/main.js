// The two views, and following the server's state.

import * as review from "./review.js";
import { $, NO_ANSWER, call, model, show } from "./shared.js";
import * as trial from "./trial.js";

const POLL_MILLISECONDS = 700;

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
  trial.tryPhoto(file);
}

async function poll() {
  try {
    const status = await call("GET", `status?since=${finished}`);
    [model.state, model.judge, finished] = [status.state, status.judge, status.finished];
    const words = { loading: `Loading ${status.model}…`, ready: status.model, failed: "No model" };
    show($("#model"), words[status.state]);
    $("#model").className = status.state === "loading" ? "busy" : status.state;
    show($("#trouble"), status.state === "failed" && status.detail);
    document.body.classList.toggle("judged", Boolean(status.judge));
    for (const alert of document.querySelectorAll(".alert")) if (alert.textContent === NO_ANSWER) show(alert, "");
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
  const editor = review.sheet.dialog.open ? review.sheet.editor : !$("#try").hidden && trial.editor;
  const withControl = (event.ctrlKey || event.metaKey) && !event.target.matches("textarea");
  const typesALetter = event.getModifierState("AltGraph") || /^(?!z)\p{sc=Latin}$/iu.test(event.key); // as Polish ż
  if (!editor || typesALetter || !(event.code === "KeyZ" || event.key === "z") || !(event.altKey || withControl)) return;
  event.preventDefault();
  editor.undo();
});
if (location.hash === "#try") showView(); // which needs no server, so that captions are back at once
poll();
