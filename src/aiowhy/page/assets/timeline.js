// The timeline: its labels, and what the pointer does in it.
import { el, fill, onDrag, withAttributes } from "./dom.js";
import { AXIS, ROW, Viewport, stepAxis, timeAxis } from "./geometry.js";
import { NONE, clamp, formatTime, grouped, range } from "./numbers.js";
import { Painter } from "./painter.js";
import { Rows } from "./rows.js";

// A longer run opens in real time.
const MOST_COLUMNS = 300;
const DEEPEST_INDENT = 7;
const CLICK_PIXELS = 5;

export class Timeline {
  matches = null;
  #views = new Map();
  #isDue = false;

  constructor(panel, run, cursor, name) {
    Object.assign(this, { panel, run, cursor, name, rows: new Rows(run) });
    [this.scroller, this.labels, this.canvas, this.tip] = [".lanes", ".labels", "canvas", ".tip"].map((part) =>
      panel.querySelector(part),
    );
    panel.style.setProperty("--row", `${ROW}px`);
    panel.style.setProperty("--axis", `${AXIS}px`);
    this.painter = new Painter(this.canvas, run);
    this.#listen();
    this.setAxis(run.frames.length <= MOST_COLUMNS ? stepAxis : timeAxis);
  }

  get fullHeight() {
    return AXIS + this.rows.list.length * ROW;
  }

  setAxis(makeAxis) {
    if (!this.#views.has(makeAxis)) this.#views.set(makeAxis, new Viewport(makeAxis(this.run)));
    this.view = this.#views.get(makeAxis);
    this.view.resize(this.canvas.clientWidth);
    this.reveal();
  }

  toggleAxis() {
    this.setAxis(this.view.axis.hasColumns ? timeAxis : stepAxis);
  }

  // Around the current step if that is in view, and else around the middle.
  zoom(factor) {
    const { view } = this;
    const x = view.x(view.axis.start[this.cursor.frame]);
    view.zoom(factor, x >= 0 && x <= view.width ? x : view.width / 2);
    this.redraw();
  }

  pan(share) {
    this.view.pan(share * this.view.width);
    this.redraw();
  }

  fit() {
    this.view.fit();
    this.redraw();
  }

  foldAll() {
    this.rows.toggleAll();
    this.reveal();
  }

  foldSelected() {
    const row = this.rows.list[this.rows.ofLane[this.cursor.lane]];
    if (row?.fold) this.rows.toggle(row);
    this.reveal();
  }

  selectRow(direction) {
    const { list, ofLane } = this.rows;
    const row = list[clamp(ofLane[this.cursor.lane] + direction, 0, list.length - 1)];
    if (row) this.#select(row);
  }

  #select(row) {
    this.isSelecting = true;
    this.cursor.showTask(row.lanes[0]);
    this.isSelecting = false;
  }

  // Bring what is selected into view. A task that was chosen elsewhere gets a row of its own, and room in it.
  follow() {
    const { task } = this.cursor;
    if (task !== NONE && !this.isSelecting) {
      const [own, { start, end, hasColumns }] = [this.run.framesOfLane[task], this.view.axis];
      this.rows.unfold(task);
      if (own.length && !hasColumns) this.view.enlarge(start[own[0]], end[own.at(-1)]);
    }
    this.reveal();
  }

  reveal() {
    const { scroller } = this;
    const top = this.rows.ofLane[this.cursor.lane] * ROW;
    this.#fitExtent();
    const room = scroller.clientHeight - AXIS - ROW;
    const off = Math.max(scroller.scrollTop - top, top - scroller.scrollTop - room);
    if (top >= 0 && off > 0) scroller.scrollTop = off > ROW ? top - room / 2 : clamp(scroller.scrollTop, top - room, top);
    if (!this.isSelecting) this.view.reveal(this.cursor.frame);
    this.redraw();
  }

  #fitExtent() {
    this.scroller.lastElementChild.style.height = `${Math.max(this.fullHeight - this.scroller.clientHeight, 0)}px`;
  }

  recolour() {
    this.painter.readColours();
    this.redraw();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#isDue = false;
    this.#fitExtent();
    const { view, rows, cursor, matches } = this;
    const { scrollTop, clientHeight: height } = this.scroller;
    const inView = range(Math.floor(scrollTop / ROW), Math.min(Math.ceil((scrollTop + height - AXIS) / ROW), rows.list.length));
    this.painter.paint({ view, rows, inView, scrollTop, height, cursor, matches });
    this.#drawLabels(inView, scrollTop);
    const control = (name) => this.panel.querySelector(`[data-do="${name}"]`);
    control("bySteps").setAttribute("aria-pressed", Boolean(view.axis.hasColumns));
    control("byTime").setAttribute("aria-pressed", !view.axis.hasColumns);
    control("fold").setAttribute("aria-pressed", rows.isAnyFolded);
    control("fold").setAttribute("aria-disabled", !rows.canFold);
  }

  #drawLabels(inView, scrollTop) {
    const selected = this.rows.ofLane[this.cursor.lane];
    const drawn = [this.rows.list, selected, scrollTop, inView.length];
    if (drawn.every((part, index) => part === this.drawnLabels?.[index])) return;
    this.drawnLabels = drawn;
    const labels = inView.map((index) => {
      const label = this.#label(this.rows.list[index]);
      label.style.top = `${AXIS + index * ROW - scrollTop}px`;
      return withAttributes(label, { id: `${this.name}-row-${index}`, "aria-selected": index === selected });
    });
    fill(this.labels, labels);
    this.scroller.setAttribute("aria-activedescendant", `${this.name}-row-${selected}`);
  }

  #label({ lanes: [lane, ...others], depth, fold, isFolded }) {
    const { lanes, texts, ends, loops } = this.run;
    const name = isFolded ? texts[lanes.group[lane]] : this.run.label(lane);
    const end = lanes.isTask[lane] && !isFolded ? ends[lanes.end[lane]] : "returned";
    const loop = depth === 0 && new Set(loops).size > 1 && loops[lanes.loop[lane]];
    const label = el(
      lanes.isTask[lane] ? "div.label" : "div.label.callback",
      el("span.twist", fold && (isFolded ? "▸" : "▾")),
      el("span.who", name),
      isFolded && el("span.count", `×${grouped(others.length + 1)}`),
      end !== "returned" ? el(`span.end.${end}`, end) : loop && el("span.end", loop),
    );
    label.style.paddingLeft = `${4 + 12 * Math.min(depth, DEEPEST_INDENT)}px`;
    if (fold) label.setAttribute("aria-expanded", !isFolded);
    return withAttributes(label, { role: "treeitem", "aria-level": depth + 1, title: loop ? `${name} (${loop})` : name });
  }

  #listen() {
    const { canvas, scroller } = this;
    new ResizeObserver(() => {
      this.view.resize(canvas.clientWidth);
      this.redraw();
    }).observe(canvas);
    scroller.addEventListener("scroll", () => this.redraw());
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
    this.labels.addEventListener("click", (event) => this.#clickLabel(event));
    onDrag(canvas, (event, first) => this.#drag(event, first), (event, first) => this.#click(event, first));
  }

  #wheel(event) {
    if (event.ctrlKey || event.metaKey) this.view.zoom(Math.exp(clamp(-event.deltaY, -60, 60) / 100), event.offsetX);
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.view.pan(event.deltaX || event.deltaY);
    else return;
    event.preventDefault();
    this.redraw();
  }

  #drag(event, first) {
    const last = this.dragged?.first === first ? this.dragged.event : first;
    this.dragged = { event, first };
    this.view.pan(last.clientX - event.clientX);
    this.scroller.scrollTop += last.clientY - event.clientY;
    this.redraw();
  }

  #click(event, first) {
    if (Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) > CLICK_PIXELS) return;
    const frame = this.#frameAt(event);
    if (frame !== NONE) this.cursor.go(frame);
  }

  #clickLabel(event) {
    const row = this.#rowAt(event);
    if (!row) return;
    if (row.isFolded || (row.fold && event.target.matches(".twist"))) this.rows.toggle(row);
    else this.#select(row);
    this.redraw();
  }

  #hover(event) {
    const { run, tip } = this;
    const frame = event.buttons ? NONE : this.#frameAt(event);
    this.canvas.classList.toggle("over-step", frame !== NONE);
    tip.hidden = frame === NONE;
    if (tip.hidden) return;
    const { id, start, seconds } = run.frames;
    const when = `at ${formatTime(start[frame])}, for ${formatTime(seconds[frame], Math.max(seconds[frame] / 100, 1e-6))}`;
    fill(tip, el("b", run.actor(frame)), id[frame] > 0 && ` · step ${grouped(id[frame])} ${when}`, el("p", run.because(frame)));
    tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - 390)}px`;
    tip.style.top = `${event.clientY - tip.offsetHeight - 12}px`;
  }

  #rowAt({ clientY }) {
    const y = clientY - this.canvas.getBoundingClientRect().top - AXIS;
    return y < 0 ? undefined : this.rows.list[Math.floor((y + this.scroller.scrollTop) / ROW)];
  }

  // The step under the pointer or close to it; or else the step that a delay under the pointer led to.
  #frameAt(event) {
    const { run, view } = this;
    const { start, end, ready, resumed } = view.axis;
    const position = view.position(event.offsetX);
    let [found, least] = [NONE, CLICK_PIXELS * view.perPixel];
    const consider = (frame, distance) => {
      if (distance < least && frame < run.frames.length) [found, least] = [frame, distance];
    };
    for (const lane of this.#rowAt(event)?.lanes ?? []) {
      for (const frame of run.framesOfLane[lane]) consider(frame, Math.max(start[frame] - position, position - end[frame]));
      for (const stay of run.staysOfLane[lane]) {
        const isOver = ready[stay] <= position && position < resumed[stay];
        if (isOver && run.frames.lane[run.stays.to[stay]] === lane) consider(run.stays.to[stay], 4 * view.perPixel);
      }
    }
    return found;
  }
}
