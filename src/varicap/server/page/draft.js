// One photo's captions, and all that belongs to them. The editor only shows a draft.

export const spaced = (text) => text.trim().split(/\s+/).join(" ");
export const same = (one, other) => one.length === other.length && one.every((text, at) => spaced(text) === spaced(other[at]));

let rowsMade = 0;
export const newRow = (text, kept = true, typed = false) => ({ id: ++rowsMade, text, kept, typed });
const hasText = (row) => Boolean(row.text.trim());

export class Draft extends EventTarget {
  #history = [];
  #gesture = null; // whose changes make one step to undo
  pool = null; // {id, seed, captions}
  note = {}; // {text, kind, offersPool, offersRest}

  // `state` is {rows, refused, setting}. It is replaced and never changed, so Undo keeps earlier ones.
  constructor(name, { rows = [], refused = [], setting }, verdicts = {}) {
    super();
    this.name = name;
    this.state = { rows: rows.map((row) => newRow(row.text, row.kept, row.typed)), refused, setting };
    this.verdicts = new Map(Object.entries(verdicts)); // from a caption to [truth, doubts]
  }

  get rows() {
    return this.state.rows;
  }

  get written() {
    return this.rows.filter(hasText);
  }

  get captions() {
    return this.written.map((row) => row.text.trim());
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  // Whether a person has typed or kept a caption, now or in a step that Undo leads to.
  get hasOwn() {
    return [this.state, ...this.#history].some(({ rows }) => rows.some((row) => (row.kept || row.typed) && hasText(row)));
  }

  // Sets what Undo has no say in: the pool, or the note.
  tell(news = {}) {
    Object.assign(this, news);
    this.dispatchEvent(new Event("change"));
  }

  learn(verdicts) {
    for (const [caption, verdict] of Object.entries(verdicts)) this.verdicts.set(caption, verdict);
    this.tell();
  }

  change(edit, gesture = null) {
    const state = { ...this.state, ...edit };
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    if (!gesture || gesture !== this.#gesture) this.#history.push(this.state);
    this.#gesture = gesture;
    this.tell({ state });
  }

  undo() {
    this.#gesture = null;
    if (this.canUndo) this.tell({ state: this.#history.pop(), note: {} });
  }

  // What was corrected or deleted is refused, so that it isn't suggested again.
  replace(id, rows, gesture) {
    const old = this.rows.find((row) => row.id === id);
    const refused = old.typed || !hasText(old) ? this.state.refused : [...this.state.refused, old.text];
    this.change({ rows: this.rows.flatMap((row) => (row === old ? rows : row)), refused }, gesture);
  }

  type(id, text) {
    this.replace(id, [{ id, text, kept: true, typed: true }], id);
  }

  tick(id, kept) {
    this.change({ rows: this.rows.map((row) => (row.id === id ? { ...row, kept } : row)) });
  }

  add(place, text) {
    const row = newRow(text);
    this.change({ rows: this.rows.toSpliced(place, 0, row) });
    return row.id;
  }

  move(id, step) {
    const place = this.rows.findIndex((row) => row.id === id);
    if (this.rows[place + step]) this.change({ rows: this.rows.toSpliced(place, 1).toSpliced(place + step, 0, this.rows[place]) });
  }

  // Takes in what another has done to the file. Earlier steps get it too, so Undo takes none of it back.
  merge(added, removed, { sparingTyped = false } = {}) {
    const [rows, gone] = [added.map((text) => newRow(text)), new Set(removed.map(spaced))];
    const merged = (state) => {
      const staying = state.rows.filter((row) => !gone.has(spaced(row.text)) || (sparingTyped && row.typed));
      const said = new Set(staying.map((row) => spaced(row.text)));
      return { ...state, rows: [...staying, ...rows.filter((row) => !said.has(spaced(row.text)))] };
    };
    [this.#history, this.#gesture] = [this.#history.map(merged), null];
    this.tell({ state: merged(this.state) });
  }
}
