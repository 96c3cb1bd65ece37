// The source, with the line at which each task stands.
import { el, fill, scrollWithin, withAttributes } from "./dom.js";
import { NONE, grouped } from "./numbers.js";

const MOST_CHIPS = 2;

export class SourcePanel {
  #file = NONE;
  #lines = new Map();
  #marked = [];

  constructor(panel, run) {
    this.run = run;
    this.code = panel.querySelector(".code");
    this.chooser = panel.querySelector("select");
    this.chooser.hidden = run.files.length < 2;
    fill(this.chooser, run.files.map(({ name }) => el("option", name)));
    this.chooser.addEventListener("change", () => this.#show(this.chooser.selectedIndex));
    if (run.files.length === 1) panel.querySelector(".file").textContent = run.files[0].name;
    fill(this.code, el("p.empty", "The recording holds none of the program's source."));
  }

  draw(cursor, state) {
    if (!this.run.files.length) return;
    Object.assign(this, { cursor, state });
    const [file, line] = this.#focus() ?? [Math.max(this.#file, 0), 0];
    this.#show(file);
    if (this.#lines.has(line)) scrollWithin(this.code, this.#lines.get(line));
  }

  #focus() {
    const { run, cursor, state } = this;
    const { frames, stays } = run;
    const stay = [...state.ready, ...state.waiting].find((row) => stays.lane[row] === cursor.task);
    const own = [frames.pausedAt[cursor.frame], run.sitesRunBy(cursor.frame).at(-1), frames.resumedAt[cursor.frame]];
    const places = [cursor.finding?.site, ...[stays.site[stay], ...own].map((site) => run.sites[site])];
    return places.find((place) => place && place[0] !== NONE);
  }

  #show(file) {
    if (file !== this.#file) this.#load(file);
    for (const line of this.#marked.splice(0)) {
      line.className = "line";
      fill(line.querySelector(".chips"));
    }
    this.#markStep();
    this.#markOthers(this.state.ready, "ready");
    this.#markOthers(this.state.waiting, "waiting");
    if (this.cursor.finding) this.#mark(this.cursor.finding.site, "faulty");
  }

  #load(file) {
    this.#file = this.chooser.selectedIndex = file;
    this.#lines.clear();
    const rows = document.createDocumentFragment();
    for (const [number, pieces] of this.run.files[file].lines) {
      if (this.#lines.size && !this.#lines.has(number - 1)) rows.append(el("div.gap", "⋯"));
      const text = el("span.text", pieces.map(([style, piece]) => (style ? el(`span.${style}`, piece) : piece)));
      const line = el("div.line", el("span.number-of-line", `${number}`), el("span.body", text, el("span.chips")));
      this.#lines.set(number, rows.appendChild(line));
    }
    fill(this.code, rows);
  }

  #markStep() {
    const { run } = this;
    const { frame } = this.cursor;
    const [from, to, actor] = [run.frames.resumedAt[frame], run.frames.pausedAt[frame], run.actor(frame)];
    const ran = run.sitesRunBy(frame);
    for (const site of ran) this.#mark(run.sites[site], "current");
    if (from !== to) this.#mark(run.sites[from], "ran", chip(to ? "from" : "now", `▶ ${actor} runs from here`));
    this.#mark(run.sites[to], "current", chip("now", `‖ ${actor} pauses`));
  }

  #markOthers(rows, state) {
    const { run } = this;
    const others = rows.filter((row) => run.stays.lane[row] !== run.frames.lane[this.cursor.frame]);
    for (const [site, here] of Map.groupBy(others, (row) => run.stays.site[row])) {
      const names =
        here.length > MOST_CHIPS ? [`${grouped(here.length)} tasks`] : here.map((row) => run.label(run.stays.lane[row]));
      this.#mark(run.sites[site], "occupied", ...names.map((name) => chip(state, `${name} ${state}`)));
    }
  }

  #mark([file, number], style, ...chips) {
    const line = file === this.#file && this.#lines.get(number);
    if (!line) return;
    line.classList.add(style);
    line.querySelector(".chips").append(...chips);
    this.#marked.push(line);
  }
}

function chip(style, text) {
  return withAttributes(el(`span.chip.${style}`, text), { title: text });
}
