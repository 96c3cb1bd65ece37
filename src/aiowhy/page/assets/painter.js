// Drawing the timeline's bars, arrows and axis on its canvas. Only the rows in view are drawn.
import { Coverage, DenseCoverage } from "./coverage.js";
import { AXIS, ROW } from "./geometry.js";
import { NONE, clamp } from "./numbers.js";

const COLOURS = ["panel", "stripe", "line", "text", "muted", "accent-wash", "on-accent", "running", "brief", "delayed", "delayed-wash", "waiting", "arrow", "trouble", "sans"];
const STEP_HEIGHT = 16;
// For steps that are too short for the width that they need to be seen.
const BRIEF_HEIGHT = 10;
// With more steps in view than this, only the selected step's causes get arrows.
const MOST_ARROWS = 160;
const LONGEST_CHAIN = 6;

export class Painter {
  constructor(canvas, run) {
    Object.assign(this, { canvas, run, pen: canvas.getContext("2d") });
    this.readColours();
  }

  readColours() {
    const style = getComputedStyle(document.documentElement);
    this.theme = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const tile = new OffscreenCanvas(6, 6).getContext("2d");
    tile.fillStyle = this.theme["delayed-wash"];
    tile.fillRect(0, 0, 6, 6);
    tile.strokeStyle = this.theme.delayed;
    tile.stroke(new Path2D("M-1 7 7 -1M-1 1 1 -1M5 7 7 5"));
    this.hatch = this.pen.createPattern(tile.canvas, "repeat");
  }

  // `scene` is { view, rows, inView, scrollTop, height, cursor, matches }.
  paint(scene) {
    Object.assign(this, scene);
    this.#clear();
    const ticks = this.view.axis.ticks(this.view.left, this.view.right, this.view.perPixel);
    this.#background(ticks);
    const steps = this.inView.map((index) => this.#row(index));
    const count = steps.reduce((sum, frames) => sum + frames.length, 0);
    if (count <= MOST_ARROWS) this.#details(steps.flat());
    this.#selection();
    this.#axis(ticks);
  }

  #clear() {
    const { canvas, pen, view, height } = this;
    const [wide, high] = [view.width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== wide || canvas.height !== high) [canvas.width, canvas.height] = [wide, high];
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = `11px ${this.theme.sans}`;
    pen.textBaseline = "middle";
    this.#box("panel", 0, 0, view.width, height);
  }

  #box(colour, x, y, width, height) {
    this.pen.fillStyle = this.theme[colour] ?? colour;
    this.pen.fillRect(x, y, width, height);
  }

  #middle(index) {
    return AXIS + (index + 0.5) * ROW - this.scrollTop;
  }

  // Where a frame is drawn: [left, right, middle]. Far-off edges are pulled in, as a canvas has limited range.
  #place(frame) {
    const { view } = this;
    const [left, right] = [view.axis.start, view.axis.end].map((edge) => clamp(view.x(edge[frame]), -4000, 8000));
    const gap = view.axis.hasColumns ? Math.min(0.14 / view.perPixel, 14) : 0;
    const middle = this.#middle(this.rows.ofLane[this.run.frames.lane[frame]]);
    return [left + gap, Math.max(right - gap, left + gap + 2), middle];
  }

  #hasRow(frame) {
    return frame !== NONE && this.rows.ofLane[this.run.frames.lane[frame]] !== NONE;
  }

  #background(ticks) {
    const { view, height } = this;
    for (const index of this.inView) if (index % 2) this.#box("stripe", 0, this.#middle(index) - ROW / 2, view.width, ROW);
    const [left, right] = [view.axis.start, view.axis.end].map((edge) => clamp(view.x(edge[this.cursor.frame]), -9, 9000));
    this.#box("accent-wash", left, 0, Math.max(right - left, 2), height);
    for (const { line } of ticks) this.#box("line", Math.round(view.x(line)), 0, 0.5, height);
  }

  // Draws a row's bars, and returns its frames that are in view.
  #row(index) {
    const { run, view } = this;
    const { start, end, paused, ready, resumed } = view.axis;
    const [waiting, delayed, brief, matching] = Array.from({ length: 4 }, () => new Coverage(view));
    const running = new DenseCoverage(view);
    const gap = view.axis.hasColumns ? Math.min(0.14, 14 * view.perPixel) : 0;
    const { left, right } = view;
    const frames = [];
    for (const lane of this.rows.list[index].lanes) {
      for (const stay of run.staysOfLane[lane]) {
        if (ready[stay] > paused[stay]) waiting.add(paused[stay] - gap, ready[stay] + gap);
        if (resumed[stay] > ready[stay]) delayed.add(ready[stay] - (ready[stay] > paused[stay] ? 0 : gap), resumed[stay] + gap);
      }
      for (const frame of run.framesOfLane[lane]) {
        if (end[frame] < left || start[frame] > right) continue;
        frames.push(frame);
        brief.add(start[frame] + gap, end[frame] - gap, 2);
        running.add(start[frame] + gap, end[frame] - gap);
        if (this.matches?.has(frame)) matching.add(start[frame] + gap, end[frame] - gap, 4);
      }
    }
    const y = this.#middle(index);
    waiting.each((x, width) => this.#box("waiting", x, y - 1, width, 2));
    delayed.each((x, width) => this.#box(this.hatch, x, y - 4, width, 8));
    brief.each((x, width) => this.#box("brief", x, y - BRIEF_HEIGHT / 2, width, BRIEF_HEIGHT));
    running.each((x, width) => this.#box("running", x, y - STEP_HEIGHT / 2, width, STEP_HEIGHT));
    matching.each((x, width) => this.#box("text", x, y + STEP_HEIGHT / 2 + 1, width, 3));
    return frames;
  }

  #details(frames) {
    for (const frame of frames) this.#arrow(frame, "arrow", 1);
    for (const frame of frames) this.#caption(frame);
  }

  #caption(frame) {
    const { pen } = this;
    const [left, right, y] = this.#place(frame);
    const from = Math.max(left, 0) + 5;
    if (right - from < 36) return;
    const events = this.run.eventsOf(frame);
    const event = events.find(({ kind }) => kind === "output") ?? events.at(-1);
    if (!event || (event.kind !== "output" && right - from < 60)) return;
    const letters = [...(event.kind === "output" ? "> " : ""), ...event.text.slice(0, 160)];
    let text = letters.join("");
    while (letters.length && pen.measureText(text).width > right - from - 3) {
      letters.length = Math.floor(letters.length * 0.92);
      text = `${letters.join("")}…`;
    }
    pen.fillStyle = this.theme["on-accent"];
    pen.fillText(text, from, y + 0.5);
  }

  #arrow(frame, colour, width) {
    const cause = this.run.frames.cause[frame];
    if (!this.#hasRow(frame) || !this.#hasRow(cause)) return;
    const { pen } = this;
    const [[causeLeft, causeRight, fromY], [toX, , toY]] = [this.#place(cause), this.#place(frame)];
    const fromX = Math.min(causeRight, Math.max(toX, causeLeft));
    const bend = clamp((toX - fromX) / 2, 12, 40);
    pen.strokeStyle = pen.fillStyle = this.theme[colour];
    pen.lineWidth = width;
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    // To another row it drops at once and then runs along that row's edge, so that it crosses few steps.
    const edgeY = toY + (toY < fromY ? 1 : -1) * (ROW / 2 - 1);
    if (fromY === toY) {
      pen.lineTo(toX - 5, toY);
    } else if (toX - fromX > 3 * bend) {
      pen.bezierCurveTo(fromX + bend / 2, fromY, fromX, edgeY, fromX + bend, edgeY);
      pen.lineTo(toX - bend, edgeY);
      pen.bezierCurveTo(toX - bend / 2, edgeY, toX - bend / 2, toY, toX - 5, toY);
    } else {
      pen.bezierCurveTo(fromX + bend, fromY, toX - bend - 5, toY, toX - 5, toY);
    }
    pen.stroke();
    pen.fill(new Path2D(`M${toX} ${toY}l-6 -3.5v7z`));
  }

  #selection() {
    const { run, pen } = this;
    let { frame } = this.cursor;
    if (this.#hasRow(frame)) {
      const [left, right, y] = this.#place(frame);
      pen.strokeStyle = this.theme.text;
      pen.lineWidth = 1.5;
      pen.strokeRect(left - 1.5, y - STEP_HEIGHT / 2 - 1.5, right - left + 3, STEP_HEIGHT + 3);
    }
    for (let link = 0; link < LONGEST_CHAIN && frame !== NONE; link++, frame = run.frames.cause[frame]) {
      this.#arrow(frame, link ? "arrow" : "text", link ? 1 : 1.8);
    }
  }

  #axis(ticks) {
    const { pen, view, run } = this;
    this.#box("panel", 0, 0, view.width, AXIS);
    this.#box("line", 0, AXIS - 1, view.width, 1);
    const marks = [...run.findings.map(({ frame }) => [frame, "!"]), [run.difference, "differs"]];
    const flags = marks.filter(([frame]) => frame !== NONE).map(([frame, word]) => this.#placeFlag(frame, word));
    for (const { line, text } of ticks) {
      this.#box("line", Math.round(view.x(line)), 6, 1, AXIS - 6);
      const from = view.x(line) + 5;
      const to = from + pen.measureText(text).width;
      // Part of a number would read as another number.
      const isCut = from < 0 || to > view.width || flags.some(({ x, width }) => x - width / 2 < to && from < x + width / 2);
      pen.fillStyle = this.theme.muted;
      if (!isCut) pen.fillText(text, from, AXIS / 2 + 0.5);
    }
    for (const flag of flags) this.#flag(flag);
  }

  #placeFlag(frame, word) {
    const [left, right] = this.#place(frame);
    const width = Math.max(this.pen.measureText(word).width + 10, 15);
    // A column has its number at the left.
    const x = Math.round(this.view.axis.hasColumns ? Math.max(right - width / 2 + 6, left) : (left + right) / 2);
    return { frame, word, x, width };
  }

  #flag({ frame, word, x, width }) {
    const { pen } = this;
    for (let y = AXIS; y < this.#middle(this.rows.ofLane[this.run.frames.lane[frame]]) - STEP_HEIGHT / 2; y += 6) {
      this.#box("trouble", x - 0.5, y, 1, 3);
    }
    pen.fillStyle = this.theme.trouble;
    pen.beginPath();
    pen.roundRect(x - width / 2, 2, width, 15, 8);
    pen.fill();
    pen.fillStyle = this.theme.panel;
    pen.fillText(word, x - pen.measureText(word).width / 2, AXIS / 2);
  }
}
