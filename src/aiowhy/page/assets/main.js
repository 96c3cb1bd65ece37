// The page as a whole: one run or two, with what they share.
import { button, el, fill, withCode } from "./dom.js";
import { setUpKeys } from "./keys.js";
import { NONE } from "./numbers.js";
import { Run } from "./run.js";
import { RunView } from "./run_view.js";

const PLAY_MILLISECONDS = 1400;
// These act on both runs of a pair, while "Step both runs" is ticked.
const SHARED_ACTIONS = new Set(["first", "back", "forward", "last", "axis", "bySteps", "byTime"]);

const byId = (id) => document.getElementById(id);

class Page {
  views = [];
  #player = null;

  constructor({ title, runs, verdict }) {
    this.isPair = runs.length > 1;
    byId("title").textContent = title;
    byId("headline").textContent = this.isPair ? "" : runs[0].headline;
    byId("together").hidden = !this.isPair;
    document.body.classList.toggle("pair", this.isPair);
    followMedia("(max-width: 1020px)", (isNarrow) => document.body.classList.toggle("compact", isNarrow || this.isPair));
    followMedia("(prefers-color-scheme: dark)", (isDark) => this.#setDark(isDark));
    if (verdict) this.#showVerdict(verdict, runs.some((run) => run.difference !== NONE));
    runs.forEach((run, index) => this.#addRun(run, `run-${index}`));
    const height = Math.max(...this.views.map((view) => view.wantedTimelineHeight));
    for (const view of this.views) view.setTimelineHeight(height);
    this.#goToStart();
    [this.active] = this.views;
    if (!this.isPair && this.active) this.#announceFindings(this.active);
    setUpKeys(byId("keys"), (action) => this.#perform(action));
    byId("show-keys").addEventListener("click", () => this.#perform("help"));
    byId("theme-switch").addEventListener("click", () => this.#setDark(!this.isDark));
  }

  #addRun(data, name) {
    if (data.empty) {
      byId("runs").append(el("p.nothing", data.title && el("b", `${data.title}: `), data.empty));
      return;
    }
    const view = new RunView(byId("runs"), new Run(data), name);
    this.views.push(view);
    for (const type of ["pointerdown", "focusin"]) view.root.addEventListener(type, () => (this.active = view));
    for (const control of view.root.querySelectorAll("[data-do]")) {
      control.addEventListener("click", () => this.#perform(control.dataset.do, view));
    }
  }

  #announceFindings({ run: { findings }, cursor, side }) {
    const alert = byId("findings");
    alert.hidden = !findings.length;
    alert.textContent = findings.length === 1 ? `! ${findings[0].rule}` : `! ${findings.length} findings`;
    alert.addEventListener("click", () => {
      side.open("Findings");
      cursor.showFinding(findings[0]);
    });
  }

  #showVerdict({ headline, sentences }, hasDifference) {
    byId("verdict").hidden = false;
    fill(
      byId("verdict"),
      hasDifference && button("difference", () => this.#goToStart(), "Go to first difference"),
      el("h2", withCode(headline)),
      sentences.map((sentence) => el("p.text", withCode(sentence))),
    );
  }

  // To the first difference; or else to the first step, past what was printed before the loop ran.
  #goToStart() {
    const hasDifference = this.views.some(({ run }) => run.difference !== NONE);
    for (const { run, cursor } of this.views) {
      // A run with no step of its own to mark differs by ending sooner.
      const otherwise = hasDifference ? Infinity : run.frames.id.findIndex(Boolean);
      cursor.go(run.difference === NONE ? otherwise : run.difference);
    }
  }

  #setDark(isDark) {
    this.isDark = isDark;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    for (const view of this.views) view.timeline.recolour();
  }

  #moved(view) {
    return this.isPair && byId("together").control.checked ? this.views : [view];
  }

  #perform(action, view = this.active) {
    if (action === "help") byId("keys").showModal();
    else if (action === "play") this.#togglePlay(view);
    else if (view) for (const each of SHARED_ACTIONS.has(action) ? this.#moved(view) : [view]) each.actions[action]();
  }

  #togglePlay(view) {
    if (!view) return;
    const isOver = () => this.#moved(view).every(({ cursor }) => cursor.isAtEnd);
    const advance = () => {
      this.#perform("forward", view);
      if (isOver()) this.#togglePlay(view);
    };
    clearInterval(this.#player);
    this.#player = this.#player ? null : setInterval(advance, PLAY_MILLISECONDS);
    for (const each of this.views) each.showPlaying(this.#player !== null);
    if (this.#player && isOver()) this.#perform("first", view);
  }
}

function followMedia(query, apply) {
  const media = matchMedia(query);
  apply(media.matches);
  media.addEventListener("change", () => apply(media.matches));
}

new Page(JSON.parse(byId("data").textContent));
