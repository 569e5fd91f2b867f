// The model's help with one draft. An answer goes to that draft as it is then, whatever is on the screen.

import { newRow } from "./draft.js";
import { call, model, modelSettled } from "./shared.js";

export class Assistant {
  #drawing = null;
  #turn = 0; // only the latest choice counts

  // `ask(task, fields)` has the server look at the draft's photo.
  constructor(draft, ask) {
    this.draft = draft;
    this.ask = ask;
  }

  adjust(edit) {
    this.draft.change({ setting: { ...this.draft.state.setting, ...edit } }, "setting");
    return this.#choose({ setting: this.draft.state.setting });
  }

  suggest() {
    return this.#choose({ refusing: true });
  }

  async suggestFromNewPool() {
    const { written, state, pool } = this.draft;
    const adding = written.length < state.setting.n;
    if (await this.#draw(pool.seed + 1)) await this.#choose({ adding, refusing: !adding });
  }

  async check() {
    const captions = this.draft.captions.filter((text) => !this.draft.verdicts.has(text));
    const verdicts = await this.#waitingFor("Checking…", () => this.ask("verdicts", { captions }));
    if (verdicts) this.draft.learn(verdicts);
  }

  async #waitingFor(text, request) {
    if (model.state === "loading") this.#say("Waiting for the model to load…", "busy");
    await modelSettled();
    this.#say(text, "busy");
    try {
      const answer = await request();
      this.#say("");
      return answer;
    } catch (error) {
      this.#say(error.message, "alert");
    }
  }

  #draw(seed) {
    return (this.#drawing ??= this.#waitingFor("Writing captions…", () => this.ask("pools", { seed })).then((drawn) => {
      this.#drawing = null;
      if (!drawn) return false;
      this.draft.pool = { id: drawn.id, seed, captions: drawn.captions };
      this.draft.learn(drawn.verdicts);
      return true;
    }));
  }

  // Replaces the captions that aren't kept, unless it is only `adding` to them.
  async #choose(how) {
    const [draft, turn] = [this.draft, ++this.#turn];
    const isWanted = () => turn === this.#turn && (!how.setting || how.setting === draft.state.setting); // or it was undone
    if (!(draft.pool || (await this.#draw(0))) || !isWanted()) return;
    const loose = draft.written.filter((row) => !row.kept && !how.adding);
    const kept = draft.written.filter((row) => !loose.includes(row)).map((row) => row.text);
    const refused = [...new Set([...draft.state.refused, ...(how.refusing ? loose.map((row) => row.text) : [])])];
    try {
      const { captions } = await call("POST", `pools/${draft.pool.id}`, { ...draft.state.setting, kept, refused });
      if (isWanted()) this.#offer(captions, loose, refused, how);
    } catch (error) {
      if (!isWanted()) return;
      if (error.status !== 410) return this.#say(error.message, "alert");
      draft.pool = null; // the server has restarted
      await this.#choose(how);
    }
  }

  // A row that was ticked or typed in meanwhile is no longer one of the `loose` ones.
  #offer(captions, loose, refused, how) {
    const { rows, written, state } = this.draft;
    const [going, staying] = [rows.filter((row) => loose.includes(row)), written.filter((row) => !loose.includes(row))];
    const room = Math.max(0, state.setting.n - staying.length);
    const found = captions.filter((text) => !staying.some((row) => row.text.trim() === text)).slice(0, room);
    const left = going.filter((row) => !found.includes(row.text)).slice(0, room - found.length); // for want of others
    const offered = found.map((text) => going.find((row) => row.text === text) ?? newRow(text, false));
    const now = [...rows.filter((row) => !going.includes(row)), ...offered, ...left];
    if (!rows.length && !this.draft.canUndo) this.draft.tell({ state: { ...state, rows: now } }); // nothing to go back to
    else this.draft.change({ rows: now, refused: [...new Set([...state.refused, ...refused])] }, how.setting && "setting");
    if (!room) this.#say("Every caption is kept. Untick some, or add from the rest of the pool.", "", { offersRest: true });
    else if (found.length < room) this.#say(`The pool has ${found.length ? `only ${found.length}` : "no"} more to offer.`, "", { offersPool: true });
    else this.#say("");
  }

  #say(text, kind = "", offers = {}) {
    this.draft.tell({ note: { text, kind, ...offers } });
  }
}
