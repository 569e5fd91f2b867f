// The dialog in which one photo of the folder is reviewed. Every change is saved at once.

import { Editor } from "./editor.js";
import { $, call, element, pictureOf, show } from "./shared.js";

const RETRY_MILLISECONDS = 3000;

// What either side has corrected or deleted stays away, unless the file's set is a new one altogether.
function merged(...sets) {
  const [before, mine, theirs] = sets.map((captions) => captions.map((text) => text.trim()));
  const isNew = !theirs.some((text) => before.includes(text));
  const stays = (text) => !before.includes(text) || (mine.includes(text) && (isNew || theirs.includes(text)));
  return [...new Set([...mine, ...theirs])].filter(stays);
}

export class Sheet {
  #entry = null; // as the server last had it
  #unsaved = false;
  #saving = null;
  #theirs = null;
  #order = [];

  // `onEntry` is told each photo's new state, and `onClose` the last photo's id.
  constructor(onEntry, onClose) {
    this.onEntry = onEntry;
    this.dialog = $("#sheet");
    this.editor = new Editor($("#sheet-editor"), () => this.#edited());
    $("#close").onclick = () => this.#close();
    $("#previous").onclick = () => this.#go(-1);
    $("#next").onclick = () => this.#go(1);
    $("#approve").onclick = () => this.#approve();
    $("#retry").onclick = () => this.#save();
    $("#discard").onclick = () => this.#load(this.#entry);
    $("#keep-mine").onclick = () => this.#settle(this.editor.captions);
    $("#keep-theirs").onclick = () => this.#settle(this.#theirs.captions);
    $("#keep-both").onclick = () => this.#settle(merged(this.#entry.captions, this.editor.captions, this.#theirs.captions));
    this.dialog.onclose = () => (this.#unsaved ? this.dialog.showModal() : onClose(this.#entry.id));
    this.dialog.onkeydown = (event) => {
      const approving = event.key === "Enter" && (event.ctrlKey || event.metaKey);
      if (approving || event.key === "Escape") event.preventDefault();
      if (approving) this.#approve();
      if (event.key === "Escape") this.#close();
    };
    addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault());
    setInterval(() => this.#unsaved && !this.#theirs && this.#save(), RETRY_MILLISECONDS);
  }

  // `order` is the entries that Previous and Next walk through.
  async open(entry, order = this.#order) {
    this.#order = order;
    const fresh = await call("GET", `photos/${entry.id}`).catch(() => entry);
    if (this.#unsaved) return; // typed while the next photo was on its way
    if (!this.dialog.open) this.dialog.showModal();
    this.#load(fresh);
  }

  // The model has captioned or checked a photo, which may be the one that is open.
  arrived(entry) {
    if (!this.dialog.open || entry.id !== this.#entry.id) return;
    if (this.#entry.state === "uncaptioned" && !this.#unsaved && this.editor.untouched) this.#load(entry);
    else this.editor.learn(entry.verdicts);
  }

  #load(entry) {
    [this.#entry, this.#unsaved, this.#theirs] = [entry, false, null];
    this.onEntry(entry);
    $("#sheet-name").textContent = entry.name;
    $("#sheet-photo").src = pictureOf(entry, "large");
    $("#previous").disabled = !this.#neighbour(-1);
    $("#next").disabled = !this.#neighbour(1);
    this.#report(entry.state === "reviewed" ? "Reviewed" : "", entry.problem);
    this.editor.open(entry, (seed) => call("POST", `photos/${entry.id}/pool?seed=${seed}`));
    this.editor.focus();
  }

  #edited() {
    this.#unsaved = true;
    return this.#save();
  }

  #save() {
    return (this.#saving ??= this.#saveLatest().finally(() => (this.#saving = null)));
  }

  async #saveLatest() {
    while (this.#unsaved && !this.#theirs) {
      const { captions } = this.editor;
      $("#saved").textContent = "Saving…";
      try {
        this.#entry = await call("PUT", `photos/${this.#entry.id}`, { captions, version: this.#entry.version });
      } catch (error) {
        this.#theirs = error.current ?? null;
        if (this.#theirs) $("#sheet-photo").src = pictureOf(this.#theirs, "large");
        return this.#report("Not saved", !error.current && `Not saved. ${error.message}`);
      }
      this.onEntry(this.#entry);
      this.#unsaved = JSON.stringify(captions) !== JSON.stringify(this.editor.captions);
      this.#report(this.#unsaved ? "Saving…" : "Saved");
    }
  }

  #report(status, failure) {
    $("#saved").textContent = status;
    $("#save-failed").hidden = !failure;
    $("#retry").hidden = $("#discard").hidden = !this.#unsaved;
    show($("#save-failed p"), failure);
    $("#conflict").hidden = !this.#theirs;
    const lines = this.#theirs?.captions.length ? this.#theirs.captions : ["(no captions)"];
    $("#conflict ul").replaceChildren(...lines.map((text) => element("li", { textContent: text, dir: "auto" })));
  }

  #settle(captions) {
    [this.#entry, this.#theirs] = [this.#theirs, null];
    this.editor.replace(captions);
    this.editor.focus();
  }

  async #isSaved() {
    await this.#save();
    if (this.#unsaved) $(this.#theirs ? "#keep-both" : "#retry").focus();
    return !this.#unsaved;
  }

  #neighbour(step) {
    return this.#order[this.#order.findIndex((each) => each.id === this.#entry.id) + step];
  }

  async #go(step) {
    if (await this.#isSaved()) await this.open(this.#neighbour(step));
  }

  async #approve() {
    this.#edited();
    await (this.#neighbour(1) ? this.#go(1) : this.#close());
  }

  async #close() {
    if (await this.#isSaved()) this.dialog.close();
  }
}
