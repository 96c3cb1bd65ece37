// All the panels of one run, kept in step with its cursor.
import { Cursor } from "./cursor.js";
import { el, fill, onDrag, withAttributes } from "./dom.js";
import { stepAxis, timeAxis } from "./geometry.js";
import { clamp, formatTime, grouped } from "./numbers.js";
import { setUpOverview } from "./overview.js";
import { setUpSearch } from "./search.js";
import { SidePanel } from "./side.js";
import { SourcePanel } from "./source.js";
import { drawState } from "./state.js";
import { Timeline } from "./timeline.js";
import { drawWhy } from "./why.js";

const TOOLBAR = 46;

export class RunView {
  constructor(parent, run, name) {
    this.root = parent.appendChild(document.getElementById("run").content.firstElementChild.cloneNode(true));
    this.run = run;
    const cursor = (this.cursor = new Cursor(run));
    this.#introduce();
    this.source = new SourcePanel(this.part(".source"), run);
    this.side = new SidePanel(this.part(".side"), run, cursor);
    this.timeline = new Timeline(this.part(".timeline"), run, cursor, name);
    setUpSearch(this.part(".timeline"), run, cursor, this.timeline);
    this.#setUpSplitter();
    const slider = withAttributes(this.part(".slider"), { max: run.frames.length - 1 });
    slider.addEventListener("input", () => cursor.go(slider.valueAsNumber));
    cursor.addEventListener("change", () => this.#draw());
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  // What the buttons and keys do, by name.
  actions = {
    first: () => this.cursor.go(0),
    back: () => this.cursor.go(this.cursor.frame - 1),
    forward: () => this.cursor.go(this.cursor.frame + 1),
    last: () => this.cursor.go(Infinity),
    cause: () => this.cursor.goToCause(),
    ownBack: () => this.cursor.goWithinLane(-1),
    ownForward: () => this.cursor.goWithinLane(1),
    rowUp: () => this.timeline.selectRow(-1),
    rowDown: () => this.timeline.selectRow(1),
    foldRow: () => this.timeline.foldSelected(),
    fold: () => this.timeline.foldAll(),
    bySteps: () => this.timeline.setAxis(stepAxis),
    byTime: () => this.timeline.setAxis(timeAxis),
    axis: () => this.timeline.toggleAxis(),
    zoomIn: () => this.timeline.zoom(2),
    zoomOut: () => this.timeline.zoom(1 / 2),
    fit: () => this.timeline.fit(),
    panLeft: () => this.timeline.pan(-1 / 4),
    panRight: () => this.timeline.pan(1 / 4),
    search: () => this.part(".search").select(),
    slowest: () => this.side.open("Slowest"),
  };

  showPlaying(isPlaying) {
    const play = withAttributes(this.part('[data-do="play"]'), { "aria-label": isPlaying ? "Stop" : "Play" });
    play.querySelector("use").setAttribute("href", isPlaying ? "#pause" : "#play");
  }

  #introduce() {
    const { title, notices, overview } = this.run;
    if (title) this.root.setAttribute("aria-label", title);
    Object.assign(this.part(".run-title"), { hidden: !title, textContent: title, title });
    this.part(".notices").hidden = !notices.length;
    fill(this.part(".notices"), notices.map((notice) => el("p", notice)));
    if (overview) setUpOverview(this.part(".overview"), overview);
  }

  #setUpSplitter() {
    const splitter = this.part(".splitter");
    const bounds = () => this.part(".timeline").getBoundingClientRect();
    onDrag(splitter, ({ clientY }) => this.setTimelineHeight(bounds().bottom - clientY - 4));
    splitter.addEventListener("keydown", ({ key }) => {
      const change = { ArrowUp: 40, ArrowDown: -40 }[key];
      if (change) this.setTimelineHeight(bounds().height + change);
    });
  }

  get wantedTimelineHeight() {
    return clamp(this.timeline.fullHeight + TOOLBAR, innerHeight * 0.2, innerHeight * (this.run.title ? 0.22 : 0.36));
  }

  setTimelineHeight(pixels) {
    const height = clamp(pixels, 100, this.root.clientHeight);
    this.root.style.setProperty("--timeline-height", `${height}px`);
    this.part(".splitter").setAttribute("aria-valuenow", Math.round((100 * height) / this.root.clientHeight));
  }

  #draw() {
    const { run, cursor } = this;
    const state = run.stateAfter(cursor.frame);
    const focused = [".why", ".lists"].map((name) => this.part(name)).find((part) => part.contains(document.activeElement));
    this.#drawTransport();
    drawWhy(this.part(".why"), run, cursor);
    drawState(this.part(".state"), run, cursor, state);
    this.source.draw(cursor, state);
    this.side.draw();
    this.timeline.follow();
    // The link that had the focus is gone now.
    focused?.focus({ preventScroll: true });
  }

  #drawTransport() {
    const { run, cursor } = this;
    const id = run.frames.id[cursor.frame];
    const step = id ? [el("b", `Step ${grouped(id)}`), ` of ${grouped(run.lastStep)}`] : el("b", "Between steps");
    const position = this.part(".position");
    fill(position, step, ` · ${formatTime(Math.max(run.frames.start[cursor.frame], 0))}`);
    // A fixed width, or the slider would move under the pointer.
    position.style.width = `${2 * grouped(run.lastStep).length + 18}ch`;
    withAttributes(this.part(".slider"), { "aria-valuetext": position.textContent }).value = cursor.frame;
    const limits = { first: cursor.frame === 0, back: cursor.frame === 0, forward: cursor.isAtEnd, last: cursor.isAtEnd };
    for (const [name, isAtLimit] of Object.entries(limits)) this.part(`[data-do="${name}"]`).setAttribute("aria-disabled", isAtLimit);
  }
}
