// Shows a draft, and turns clicks and keys into its changes. It holds no captions of its own.

import { newRow } from "./draft.js";
import { $, call, captionCount, element, percent } from "./shared.js";

const COPIED_MILLISECONDS = 2000;

// As in a text file: blank lines may also lie between short captions, of which one has two sentences.
function isDescription(text) {
  const paragraphs = text.trim().split(/\n\s*\n/);
  const longer = paragraphs.filter((each) => /\p{L}{3}[.!?]["”)]? +\p{L}|。\p{L}/u.test(each));
  const isLong = (each) => each.split(/\s+/).length >= 25;
  return paragraphs.length > 1 && (2 * longer.length > paragraphs.length || longer.some(isLong));
}

function verdictParts([truth, doubts]) {
  if (truth === null) return doubts; // which is the reason
  const marks = doubts.flatMap((word) => [element("mark", { textContent: word }), " "]);
  return [`${percent(truth)} likely to be true${doubts.length ? ". Doubts " : ""}`, ...marks];
}

export class Editor {
  #assistant = null;
  #items = new Map(); // by the row's id. They outlast a change, and so do the focus and the cursor
  #shown = {};
  #lastFocused = null;

  constructor(root) {
    root.append($("#editor").content.cloneNode(true));
    this.root = root;
    const [diversity, count] = [this.#control("diversity"), this.#control("n")];
    diversity.oninput = () => this.#assistant.adjust({ diversity: Number(diversity.value) });
    count.oninput = () => count.value && this.#assistant.adjust({ n: captionCount(count) });
    count.onblur = () => (count.value = this.draft.state.setting.n);
    this.#control("add").onclick = () => this.#add(this.draft.rows.length, "");
    this.#control("again").onclick = () => this.#assistant.suggest();
    this.#control("new-pool").onclick = () => this.#assistant.suggestFromNewPool();
    this.#control("download").onclick = () => this.#download();
    this.#control("undo").onclick = () => this.undo();
    this.#control("copy").onclick = () => this.#copy();
  }

  get draft() {
    return this.#assistant?.draft;
  }

  // What the next photo starts with.
  get setting() {
    const [n, diversity] = ["n", "diversity"].map((name) => Number(this.#control(name).defaultValue));
    return this.draft?.state.setting ?? { n, diversity };
  }

  open(assistant) {
    this.draft?.removeEventListener("change", this.#render);
    [this.#assistant, this.#shown] = [assistant, {}];
    this.draft.addEventListener("change", this.#render);
    this.#render();
  }

  focus() {
    const last = this.#lastFocused?.isConnected && this.#lastFocused;
    (last || $("textarea", this.root) || this.#control("add")).focus();
  }

  undo() {
    this.draft?.undo();
  }

  // As in a text file, where a description's paragraphs must share a line.
  get #lines() {
    return this.draft.captions.map((text) => text.replace(/\s*\n\s*/g, " ")).join("\n");
  }

  async #copy() {
    const button = this.#control("copy");
    try {
      await navigator.clipboard.writeText(this.#lines);
      button.textContent = "Copied";
    } catch {
      button.textContent = "The browser refused";
    }
    setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
  }

  #download() {
    const href = URL.createObjectURL(new Blob([`${this.#lines}\n`], { type: "text/plain" }));
    element("a", { href, download: `${this.draft.name.split("/").pop().replace(/\.[^.]*$/, "")}.txt` }).click();
    URL.revokeObjectURL(href);
  }

  #add(place, text) {
    this.#field(this.draft.add(place, text), "textarea").focus();
  }

  #delete(id) {
    const place = this.draft.rows.findIndex((row) => row.id === id);
    this.draft.replace(id, []);
    const next = this.draft.rows[place] ?? this.draft.rows.at(-1);
    (next ? this.#field(next.id, "[name=delete]") : this.#control("add")).focus();
  }

  // A caption for each line of what is pasted.
  #pasteLines(id, field, pasted) {
    const whole = field.value.slice(0, field.selectionStart) + pasted + field.value.slice(field.selectionEnd);
    const rows = whole.split(/[\r\n]+/).filter((line) => line.trim()).map((text) => newRow(text, true, true));
    if (!rows.length) return;
    this.draft.replace(id, rows);
    this.#field(rows.at(-1).id, "textarea").focus();
  }

  #newItem(id) {
    const item = $("#row").content.firstElementChild.cloneNode(true);
    const text = $("textarea", item);
    text.oninput = () => this.draft.type(id, text.value);
    text.onfocus = () => (this.#lastFocused = text);
    text.onpaste = (event) => {
      const pasted = event.clipboardData.getData("text/plain");
      if (!/[\r\n]/.test(pasted) || isDescription(pasted)) return;
      event.preventDefault();
      this.#pasteLines(id, text, pasted);
    };
    text.onkeydown = (event) => {
      const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const enter = event.key === "Enter" && !(event.ctrlKey || event.metaKey || event.isComposing);
      if (step || enter) event.preventDefault();
      if (step) this.draft.move(id, step);
      if (enter) this.#add(this.draft.rows.findIndex((row) => row.id === id) + 1, "");
    };
    $("[name=keep]", item).onchange = (event) => this.draft.tick(id, event.target.checked);
    $("[name=check]", item).onclick = () => this.#assistant.check();
    $("[name=up]", item).onclick = () => this.draft.move(id, -1);
    $("[name=down]", item).onclick = () => this.draft.move(id, 1);
    $("[name=delete]", item).onclick = () => this.#delete(id);
    return item;
  }

  #render = () => {
    const { state, note, pool, captions, canUndo } = this.draft;
    const focused = this.root.contains(document.activeElement) && document.activeElement;
    if (state.setting !== this.#shown.setting) {
      this.#control("n").value = state.setting.n;
      this.#control("diversity").value = state.setting.diversity;
      $("output", this.root).textContent = state.setting.diversity.toFixed(2);
    }
    if (note !== this.#shown.note) {
      Object.assign($(".note", this.root), { textContent: note.text ?? "", className: `note ${note.kind ?? ""}`, hidden: false });
      this.#control("new-pool").hidden = !note.offersPool;
      if (note.offersRest) $(".rest", this.root).open = true;
    }
    this.#control("again").textContent = pool ? "Choose the rest again" : "Suggest captions";
    this.#control("undo").disabled = !canUndo;
    this.#control("copy").disabled = this.#control("download").disabled = !captions.length;
    this.#renderRows();
    this.#renderRest();
    if (state.rows !== this.#shown.rows) this.#showAdds(state.rows);
    this.#shown = { ...state, note };
    if (!focused || (focused === document.activeElement && !focused.disabled && focused.checkVisibility())) return;
    const near = [focused, focused.closest("li")?.querySelector("textarea")].find((each) => each?.checkVisibility() && !each.disabled);
    (near ?? this).focus();
  };

  #renderRows() {
    const [{ rows, verdicts }, list] = [this.draft, $(".captions", this.root)];
    const items = new Map(rows.map(({ id }) => [id, this.#items.get(id) ?? this.#newItem(id)]));
    for (const [id, item] of this.#items) if (!items.has(id)) item.remove();
    this.#items = items;
    rows.forEach((row, place) => {
      const [item, verdict] = [items.get(row.id), verdicts.get(row.text.trim())];
      const text = $("textarea", item);
      if (list.children[place] !== item) list.insertBefore(item, list.children[place] ?? null);
      if (text.value !== row.text) text.value = row.text;
      text.ariaLabel = `Caption ${place + 1}`;
      $("[name=keep]", item).checked = row.kept;
      $("[name=up]", item).disabled = !place;
      $("[name=down]", item).disabled = place === rows.length - 1;
      $(".verdict", item).replaceChildren(...(verdict ? verdictParts(verdict) : []));
      $(".unchecked", item).hidden = Boolean(verdict) || !row.text.trim();
    });
  }

  #renderRest() {
    const { pool, captions, verdicts } = this.draft;
    const rest = (pool?.captions ?? []).filter((text) => !captions.includes(text));
    const offer = (text) => {
      const verdict = element("span", { className: "verdict" }, ...(verdicts.has(text) ? verdictParts(verdicts.get(text)) : []));
      return element("button", { dir: "auto", onclick: () => this.#add(this.draft.rows.length, text) }, text, verdict);
    };
    $(".rest", this.root).hidden = !rest.length;
    $("summary", this.root).textContent = `Add from the rest of the pool (${rest.length})`;
    $(".rest ul", this.root).replaceChildren(...rest.map((text) => element("li", {}, offer(text))));
  }

  async #showAdds(rows) {
    const adds = await call("POST", "adds", { captions: rows.map((row) => row.text) }).catch(() => []);
    if (rows !== this.draft.rows) return;
    adds.forEach((words, place) => {
      const marks = words.flatMap((word) => [element("mark", { textContent: word }), " "]);
      const opening = words.length ? "Adds " : rows[place].text.trim() ? "A rewording: it names nothing new" : "";
      this.#field(rows[place].id, ".adds").replaceChildren(opening, ...marks);
    });
  }

  #control(name) {
    return $(`:is(.bar, .notes) [name=${name}]`, this.root);
  }

  #field(id, selector) {
    return $(selector, this.#items.get(id));
  }
}
