// The dialog in which one photo of the folder is reviewed. Every change is saved at once.

import { Assistant } from "./assistant.js";
import { Draft, newRow, same, spaced } from "./draft.js";
import { Editor } from "./editor.js";
import { $, call, element, pictureOf, show } from "./shared.js";

const RETRY_MILLISECONDS = 3000;

const without = (captions, others) => captions.filter((text) => !others.map(spaced).includes(spaced(text)));

export class Sheet {
  #entry = null; // as the server last had it
  #found = []; // the captions before this person's changes. Going back to them is no review
  #saved = []; // the draft's captions that the entry stands for
  #approving = false;
  #unanswered = null; // a save that may have been made. It is sent again before any other
  #theirs = null;
  #saving = null;
  #leaving = false;
  #order = [];

  // `onEntry` is told each photo's new state, and `onClose` the last photo's id.
  constructor(onEntry, onClose) {
    this.onEntry = onEntry;
    this.dialog = $("#sheet");
    this.editor = new Editor($("#sheet-editor"));
    $("#close").onclick = () => this.#close();
    $("#previous").onclick = () => this.#go(-1);
    $("#next").onclick = () => this.#go(1);
    $("#approve").onclick = (event) => event.detail < 2 && this.#approve();
    $("#retry").onclick = () => this.#save();
    $("#discard").onclick = () => this.#load(this.#entry);
    $("#keep-both").onclick = () => this.#settle();
    $("#keep-mine").onclick = () => this.#settle(this.editor.draft.rows);
    $("#keep-theirs").onclick = () => this.#settle(this.#theirs.captions.map((text) => newRow(text)));
    this.dialog.onclose = () => (this.#isUnsaved ? this.dialog.showModal() : onClose(this.#entry.id));
    this.dialog.onkeydown = (event) => {
      const approving = event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target === $("#approve"));
      if (approving || event.key === "Escape") event.preventDefault();
      if (approving && !event.repeat) this.#approve();
      if (event.key === "Escape") this.#close();
    };
    addEventListener("popstate", async () => this.dialog.open && !(await this.#close()) && this.#catchBack());
    addEventListener("beforeunload", (event) => this.#isUnsaved && event.preventDefault());
    setInterval(() => this.#save(), RETRY_MILLISECONDS);
  }

  // Opens the first of these entries whose photo is still there. `order` is what Previous and Next walk through.
  async open(candidates, order = this.#order) {
    this.#order = order;
    for (const entry of candidates) {
      const fresh = await call("GET", `photos/${entry.id}`).catch((error) => error.status !== 404 && entry);
      if (this.#isUnsaved) return true; // typed while the next photo was on its way
      if (!fresh) continue;
      if (!this.dialog.open) this.dialog.showModal();
      this.#catchBack();
      this.#load(fresh);
      return true;
    }
    return false;
  }

  // The model has captioned or checked a photo, which may be the one that is open.
  arrived(entry) {
    if (!this.dialog.open || entry.id !== this.#entry.id) return;
    this.editor.draft.learn(entry.verdicts);
    if (this.#entry.state !== "uncaptioned" || this.#isUnsaved) return;
    this.#startFrom(entry);
    this.editor.draft.merge(entry.captions, []);
  }

  get #isUnsaved() {
    return Boolean(this.#entry && (this.#approving || this.#unanswered || !same(this.editor.draft.captions, this.#saved)));
  }

  // So that Back closes the dialog, and leaves the page behind it alone.
  #catchBack() {
    if (!history.state?.isSheet) history.pushState({ isSheet: true }, "");
  }

  #startFrom(entry) {
    [this.#entry, this.#found, this.#saved] = [entry, entry.captions, entry.captions];
    [this.#approving, this.#unanswered, this.#theirs] = [false, null, null];
    this.onEntry(entry);
  }

  #load(entry) {
    const rows = entry.captions.map((text) => ({ text }));
    const draft = new Draft(entry.name, { rows, setting: this.editor.setting }, entry.verdicts);
    draft.addEventListener("change", () => this.#save());
    this.#startFrom(entry);
    this.editor.open(new Assistant(draft, (task, fields) => call("POST", `photos/${entry.id}/${task}`, fields)));
    $("#sheet-name").textContent = entry.name;
    $("#sheet-photo").src = pictureOf(entry, "large");
    $("#previous").disabled = !this.#neighbours(-1).length;
    $("#next").disabled = !this.#neighbours(1).length;
    this.#report(entry.state === "reviewed" ? "Reviewed" : "", entry.problem);
    this.editor.focus();
  }

  async #save() {
    if (this.#saving || !this.#isUnsaved || this.#theirs) return this.#saving;
    await (this.#saving = this.#saveLatest().finally(() => (this.#saving = null)));
  }

  async #saveLatest() {
    const { draft } = this.editor;
    while (this.#isUnsaved) {
      const reviewed = this.#approving || !same(draft.captions, this.#found);
      const edit = this.#unanswered ?? { captions: draft.captions, version: this.#entry.version, reviewed };
      const isRepeated = edit === this.#unanswered;
      [this.#unanswered, $("#saved").textContent] = [edit, "Saving…"];
      const answer = await call("PUT", `photos/${this.#entry.id}`, edit).catch((error) => error);
      if (draft !== this.editor.draft) return; // it was discarded
      if (answer instanceof Error) return this.#failed(answer, isRepeated);
      [this.#entry, this.#saved, this.#unanswered] = [answer, edit.captions, null];
      this.#approving &&= !(edit.reviewed && same(edit.captions, draft.captions));
      this.onEntry(answer);
    }
    this.#report("Saved");
  }

  #failed(error, isRepeated) {
    const isRefused = error.status >= 400 && error.status < 500;
    this.#theirs = error.current ?? null;
    if (isRefused && !(isRepeated && this.#theirs)) this.#unanswered = null;
    if (this.#theirs) $("#sheet-photo").src = pictureOf(this.#theirs, "large");
    this.#report("Not saved", !this.#theirs && `Not saved. ${error.message}`);
  }

  #report(status, failure) {
    const hadFocus = $(".alerts").contains(document.activeElement) && document.activeElement;
    $("#saved").textContent = status;
    $("#save-failed").hidden = !failure;
    $("#retry").hidden = $("#discard").hidden = !this.#isUnsaved;
    show($("#save-failed p"), failure);
    $("#conflict").hidden = !this.#theirs;
    const lines = this.#theirs?.captions.length ? this.#theirs.captions : ["(no captions)"];
    $("#conflict ul").replaceChildren(...lines.map((text) => element("li", { textContent: text, dir: "auto" })));
    if (hadFocus && !hadFocus.checkVisibility()) this.editor.focus();
  }

  // Keeps both sides' changes, and then takes only these `rows`, from which Undo leads back to both.
  #settle(rows) {
    const [{ draft }, theirs, before] = [this.editor, this.#theirs, this.#entry.captions];
    const added = without(theirs.captions, [...before, ...(this.#unanswered?.captions ?? [])]);
    // Another tab saw what it took out. Another program may have overwritten it unseen.
    draft.merge(added, without(before, theirs.captions), { sparingTyped: theirs.state !== "reviewed" });
    if (rows) draft.change({ rows });
    this.#startFrom(theirs);
    draft.learn(theirs.verdicts);
    this.#report(this.#isUnsaved ? "Saving…" : "Saved");
    this.editor.focus();
  }

  // Does `leave` once all is saved, and says whether it did.
  async #onceSaved(leave) {
    if (this.#leaving) return false;
    this.#leaving = true;
    await this.#save();
    const isSaved = !this.#isUnsaved;
    if (isSaved) await leave();
    else $(this.#theirs ? "#keep-both" : "#retry").focus();
    this.#leaving = false;
    return isSaved;
  }

  // Those on one side, the nearest first.
  #neighbours(step) {
    const place = this.#order.findIndex((each) => each.id === this.#entry.id);
    return step > 0 ? this.#order.slice(place + 1) : this.#order.slice(0, place).reverse();
  }

  #go(step) {
    return this.#onceSaved(async () => (await this.open(this.#neighbours(step))) || this.dialog.close());
  }

  #approve() {
    if (this.#leaving) return;
    this.#approving = true;
    this.#go(1);
  }

  #close() {
    return this.#onceSaved(() => this.dialog.close());
  }
}
