// One photo's set of captions: editing it, and choosing it again from the photo's pool.

import { $, call, captionCount, element, model, modelSettled, percent } from "./shared.js";

// As in a text file: blank lines may also lie between short captions, of which one has two sentences.
function isDescription(text) {
  const paragraphs = text.trim().split(/\n\s*\n/);
  const longer = paragraphs.filter((each) => /\p{L}{3}[.!?]["”)]? +\p{L}|。\p{L}/u.test(each));
  const isLong = (each) => each.split(/\s+/).length >= 25;
  return paragraphs.length > 1 && (2 * longer.length > paragraphs.length || longer.some(isLong));
}

export class Editor {
  #rows = []; // {text, kept, edited}
  #history = [];
  #typingIn = null; // the row whose keystrokes make one step to undo
  #pool = null;
  #verdicts = new Map(); // from a caption to [truth, doubts]
  #refused = [];
  #turn = 0; // goes up with each change, so that a late answer is dropped
  #photo = 0;
  #drawing = false;
  #seed = 0;
  #reviewed = false;

  constructor(root, onChange = () => {}) {
    root.append($("#editor").content.cloneNode(true));
    this.root = root;
    this.onChange = onChange;
    this.#control("diversity").oninput = this.#control("n").oninput = () => this.#choose({ sliding: true });
    this.#control("add").onclick = () => this.#add(this.#rows.length, "");
    this.#control("again").onclick = () => (this.#pool ? this.#again() : this.suggest());
    this.#control("new-pool").onclick = () => this.#newPool();
    this.#control("download").onclick = () => this.#download();
    this.#control("undo").onclick = () => this.undo();
    this.#control("copy").onclick = () =>
      Promise.resolve()
        .then(() => navigator.clipboard.writeText(this.#lines))
        .then(() => this.#say("Copied."), () => this.#say("The browser refused to copy.", true));
  }

  get captions() {
    return this.#rows.map((row) => row.text.trim()).filter(Boolean);
  }

  get setting() {
    const n = captionCount(this.#control("n"));
    return { n, diversity: Number(this.#control("diversity").value) };
  }

  // Whether a person has typed in any of the captions, or kept one.
  get hasOwn() {
    return this.#rows.some((row) => row.kept && row.text.trim());
  }

  // `draw` asks the server for this photo's pool of some seed.
  open({ name, captions, verdicts = {}, state }, draw) {
    this.#verdicts = new Map(Object.entries(verdicts));
    [this.name, this.draw, this.#seed, this.#reviewed] = [name, draw, 0, state === "reviewed"];
    this.#photo += 1;
    this.#turn += 1;
    this.#rows = captions.map((text) => ({ text, kept: true }));
    [this.#history, this.#refused, this.#pool, this.#drawing] = [[], [], null, false];
    this.untouched = true;
    this.#say("");
    this.#render();
  }

  // For captions that no file holds: Undo brings back those of the photo before.
  openAnother(name, draw) {
    const earlier = this.hasOwn ? [{ rows: this.#rows, refused: [] }] : this.#history.filter((step) => step.earlier);
    this.open({ name, captions: [] }, draw);
    this.#history = earlier.map((step) => ({ ...step, earlier: true }));
    this.#render();
  }

  learn(verdicts) {
    for (const [caption, verdict] of Object.entries(verdicts)) this.#verdicts.set(caption, verdict);
    this.#showVerdicts();
  }

  replace(captions) {
    this.#change(() => (this.#rows = captions.map((text) => ({ text, kept: true }))));
  }

  focus() {
    ($("textarea", this.root) ?? this.#control("add")).focus();
  }

  undo() {
    if (!this.#history.length) return;
    const hadFocus = this.root.contains(document.activeElement);
    const { rows, refused } = this.#history.pop();
    [this.#rows, this.#refused, this.#typingIn] = [rows, refused, null];
    this.#say("");
    this.#changed();
    if (hadFocus && (!this.root.contains(document.activeElement) || document.activeElement.disabled)) this.focus();
  }

  async suggest() {
    if (!(await this.#fetchPool())) return;
    const unticked = !this.untouched && this.#rows.some((row) => !row.kept);
    if (unticked) this.#again();
    else if (this.#rows.length < this.setting.n) await this.#choose({ adding: true });
  }

  async #newPool() {
    const adding = this.#rows.length < this.setting.n;
    this.#seed += 1;
    if (await this.#fetchPool()) await (adding ? this.#choose({ adding }) : this.#again());
  }

  #download() {
    const href = URL.createObjectURL(new Blob([`${this.#lines}\n`], { type: "text/plain" }));
    element("a", { href, download: `${this.name.split("/").pop().replace(/\.[^.]*$/, "")}.txt` }).click();
    URL.revokeObjectURL(href);
  }

  async #fetchPool() {
    if (this.#drawing) return false;
    const photo = this.#photo;
    this.#drawing = true;
    this.#say(model.state === "loading" ? "Waiting for the model to load…" : "Writing captions…", false, true);
    let pool, cause;
    try {
      await modelSettled();
      if (photo === this.#photo) this.#say("Writing captions…", false, true);
      pool = photo === this.#photo && (await this.draw(this.#seed));
    } catch (error) {
      cause = error.message;
    }
    if (photo !== this.#photo) return false;
    const isFirst = !this.#pool;
    [this.#pool, this.#drawing] = [pool || this.#pool, false];
    if (pool) this.learn(pool.verdicts);
    // What a person has reviewed stays, and so does what the model didn't write.
    if (pool && isFirst && this.untouched && !this.#reviewed) {
      for (const row of this.#rows) row.kept = !pool.captions.includes(row.text);
    }
    this.#say(cause ?? "", Boolean(cause));
    this.#render();
    return Boolean(pool);
  }

  #again() {
    this.#choose({ refusing: true });
  }

  // Replaces the captions that aren't kept, unless it is only `adding` to them.
  async #choose(how = {}) {
    $("output", this.root).textContent = this.setting.diversity.toFixed(2);
    if (!this.#pool && !(await this.#fetchPool())) return;
    const turn = ++this.#turn;
    const staying = () => this.#rows.filter((row) => (row.kept || how.adding) && row.text.trim());
    const kept = staying();
    const others = this.#rows.filter((row) => !kept.includes(row) && row.text.trim());
    const refused = [...this.#refused, ...(how.refusing ? others.map((row) => row.text) : [])];
    const asked = { ...this.setting, kept: kept.map((row) => row.text), refused };
    try {
      const { captions, adds } = await call("POST", `pools/${this.#pool.id}`, asked);
      if (turn !== this.#turn) return;
      const now = staying();
      if (now.length !== kept.length || now.some((row) => !kept.includes(row))) return this.#choose(how); // ticked meanwhile
      const missing = asked.n - kept.length - captions.length;
      const left = how.refusing ? others.slice(0, Math.max(0, missing)) : []; // for want of others
      const isFirstSet = !this.#rows.length && this.#history.at(-1)?.earlier;
      if (!(how.sliding && this.#typingIn === "slider") && !isFirstSet) this.#remember();
      [this.#typingIn, this.#refused] = [how.sliding ? "slider" : null, refused];
      this.#rows = [...kept, ...captions.map((text) => ({ text, kept: false })), ...left];
      if (missing > 0) this.#sayShort(captions.length);
      else if (isFirstSet) this.#say("Undo brings back your captions of the photo before.");
      else this.#say(kept.length >= asked.n ? "Every caption is kept. Untick some, or ask for more." : "");
      this.#changed(left.length ? undefined : adds);
    } catch (error) {
      if (turn !== this.#turn) return;
      if (error.status !== 410) return this.#say(error.message, true);
      this.#pool = null; // the server has restarted
      this.#choose(how);
    }
  }

  #sayShort(found) {
    this.#say(`The pool has ${found ? `only ${found}` : "no"} more to offer.`);
    this.#control("new-pool").hidden = false;
  }

  #add(place, text) {
    this.#change(() => this.#rows.splice(place, 0, { text, kept: true }));
    this.#field(place, "textarea").focus();
  }

  #move(place, step, name) {
    if (!this.#rows[place + step]) return;
    this.#change(() => this.#rows.splice(place + step, 0, ...this.#rows.splice(place, 1)));
    const target = this.#field(place + step, name);
    (target.disabled ? this.#field(place + step, "textarea") : target).focus();
  }

  #delete(place) {
    this.#change(() => this.#refused.push(this.#rows.splice(place, 1)[0].text));
    (this.#field(Math.min(place, this.#rows.length - 1), "[name=delete]") ?? this.#control("add")).focus();
  }

  #remember() {
    this.#history.push(structuredClone({ rows: this.#rows, refused: this.#refused }));
  }

  #change(edit) {
    this.#remember();
    [this.#typingIn, this.untouched] = [null, false];
    edit();
    this.#changed();
  }

  #changed(adds) {
    this.#turn += 1;
    this.#render(adds);
    this.onChange();
  }

  #render(adds) {
    $(".captions", this.root).replaceChildren(...this.#rows.map((row, place) => this.#row(row, place)));
    $("output", this.root).textContent = this.setting.diversity.toFixed(2);
    this.#control("again").textContent = this.#pool ? "Choose the rest again" : "Suggest captions";
    this.#enableButtons();
    const rest = (this.#pool?.captions ?? []).filter((text) => !this.captions.includes(text));
    $(".rest", this.root).hidden = !rest.length;
    $("summary", this.root).textContent = `Add from the rest of the pool (${rest.length})`;
    const offer = (text) => element("button", { textContent: text, dir: "auto", onclick: () => this.#add(this.#rows.length, text) });
    $(".rest ul", this.root).replaceChildren(...rest.map((text) => element("li", {}, offer(text))));
    this.#showVerdicts();
    this.#showAdds(adds);
  }

  #enableButtons() {
    this.#control("undo").disabled = !this.#history.length;
    this.#control("copy").disabled = this.#control("download").disabled = !this.captions.length;
  }

  // As in a text file, where a description's paragraphs must share a line.
  get #lines() {
    return this.captions.map((text) => text.replace(/\s*\n\s*/g, " ")).join("\n");
  }

  // A caption for each line of what is pasted.
  #pasteLines(place, field, pasted) {
    const whole = field.value.slice(0, field.selectionStart) + pasted + field.value.slice(field.selectionEnd);
    const rows = whole.split(/[\r\n]+/).filter((line) => line.trim()).map((text) => ({ text, kept: true, edited: true }));
    this.#change(() => this.#refused.push(this.#rows.splice(place, 1, ...rows)[0].text));
    this.#field(place + rows.length - 1, "textarea")?.focus();
  }

  #row(row, place) {
    const item = $("#row").content.firstElementChild.cloneNode(true);
    const [text, keep] = [$("textarea", item), $("[name=keep]", item)];
    Object.assign(text, { value: row.text, ariaLabel: `Caption ${place + 1}` });
    keep.checked = row.kept;
    keep.onchange = () => ([row.kept, this.untouched] = [keep.checked, false]);
    text.oninput = () => {
      if (this.#typingIn !== row) this.#remember();
      [this.#typingIn, this.untouched] = [row, false];
      if (!row.edited) this.#refused.push(row.text); // what was corrected must not come back
      row.text = text.value;
      row.kept = row.edited = keep.checked = true;
      this.#turn += 1;
      this.#enableButtons();
      this.#showVerdicts();
      this.#showAdds();
      this.onChange();
    };
    text.onpaste = (event) => {
      const pasted = event.clipboardData.getData("text/plain");
      if (!/[\r\n]/.test(pasted) || isDescription(pasted)) return;
      event.preventDefault();
      this.#pasteLines(place, text, pasted);
    };
    text.onkeydown = (event) => {
      const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const enter = event.key === "Enter" && !(event.ctrlKey || event.metaKey || event.isComposing);
      if (step || enter) event.preventDefault();
      if (step) this.#move(place, step, "textarea");
      if (enter) this.#add(place + 1, "");
    };
    Object.assign($("[name=up]", item), { disabled: !place, onclick: () => this.#move(place, -1, "[name=up]") });
    Object.assign($("[name=down]", item), {
      disabled: place === this.#rows.length - 1,
      onclick: () => this.#move(place, 1, "[name=down]"),
    });
    $("[name=delete]", item).onclick = () => this.#delete(place);
    return item;
  }

  #showVerdicts() {
    this.#rows.forEach((row, place) => {
      const [truth, doubts = []] = this.#verdicts.get(row.text.trim()) ?? [];
      const opening = truth === undefined ? "" : `${percent(truth)} likely to be true${doubts.length ? ". Doubts " : ""}`;
      const marks = doubts.flatMap((word) => [element("mark", { textContent: word }), " "]);
      this.#field(place, ".verdict")?.replaceChildren(opening, ...marks);
    });
  }

  async #showAdds(known) {
    const [turn, captions] = [this.#turn, this.#rows.map((row) => row.text)];
    const adds = known ?? (await call("POST", "adds", { captions }).catch(() => []));
    if (turn !== this.#turn) return;
    adds.forEach((words, place) => {
      const marks = words.map((word) => element("mark", { textContent: word }));
      const opening = words.length ? "Adds " : captions[place].trim() ? "A rewording: it names nothing new" : "";
      this.#field(place, ".adds")?.replaceChildren(opening, ...marks.flatMap((mark) => [mark, " "]));
    });
  }

  #say(text, bad = false, busy = false) {
    this.#control("new-pool").hidden = true;
    Object.assign($(".note", this.root), { textContent: text, className: `note ${bad ? "alert" : busy ? "busy" : ""}` });
  }

  #control(name) {
    return $(`:is(.bar, .notes) [name=${name}]`, this.root);
  }

  #field(place, selector) {
    return $(".captions", this.root).children[place]?.querySelector(selector);
  }
}
