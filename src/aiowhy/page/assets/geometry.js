// Where things stand in the timeline: the two kinds of axis, and the part of one that is in view.
import { clamp, formatTime, grouped, range } from "./numbers.js";

export const ROW = 24;
export const AXIS = 20;
const MARGIN = 14;
const WIDEST_COLUMN = 190;

// An axis places each frame at [start, end), and each stay at [paused, ready) and [ready, resumed).
export function timeAxis(run) {
  const { frames, stays } = run;
  const end = frames.start.map((_, frame) => run.frameEnd(frame));
  const ready = stays.start.map((start, row) => start + stays.waiting[row]);
  const resumed = ready.map((time, row) => time + stays.delayed[row]);
  const [first, last] = [frames.start[0], end.reduce((a, b) => Math.max(a, b))];
  const latest = run.overview ? last : resumed.reduce((a, b) => Math.max(a, b), last);
  return {
    ...{ start: frames.start, end, paused: stays.start, ready, resumed },
    bounds: [first, Math.max(latest, first + 1e-5)],
    leastPerPixel: 1e-8,
    ticks(from, to, spacing) {
      const every = roundUp(spacing * 100);
      const times = range(Math.ceil(Math.max(from, 0) / every), Math.floor(to / every) + 1).map((n) => n * every);
      return times.map((time) => ({ line: time, text: formatTime(time, every) }));
    },
  };
}

export function stepAxis({ frames, stays, lastStep }) {
  const start = Float64Array.from(frames.id, (_, frame) => frame);
  // What outlasts the last frame runs on into the margin, to show that it never ended.
  const resumed = Float64Array.from(stays.to, (frame) => (frame < frames.length ? frame : frame + 0.3));
  const after = (column) => resumed.map((to, row) => Math.min(column[row] + (column[row] < frames.length ? 1 : 0.3), to));
  return {
    ...{ start, end: start.map((frame) => frame + 1), resumed },
    ...{ paused: after(stays.first), ready: after(stays.ready) },
    bounds: [0, frames.length],
    leastPerPixel: 1 / WIDEST_COLUMN,
    hasColumns: true,
    ticks(from, to, spacing) {
      const every = Math.max(roundUp(spacing * (lastStep > 999 ? 70 : 28)), 1);
      const shown = range(Math.floor(from / every), to / every + 1).map((n) => (n + 1) * every - 1);
      return shown
        .filter((frame) => frame >= 0 && frame < frames.length)
        .map((frame) => {
          const id = frames.id[frame] ? grouped(frames.id[frame]) : "–";
          return { line: frame, text: spacing < 1 / 100 ? `${id}  ·  ${formatTime(frames.start[frame])}` : id };
        });
    },
  };
}

// To 1, 2 or 5 times a power of ten.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value * (1 - 1e-9));
}

export class Viewport {
  width = 1;
  left = 0;
  perPixel = Infinity;

  constructor(axis) {
    this.axis = axis;
  }

  get right() {
    return this.position(this.width);
  }

  get #widest() {
    const [first, last] = this.axis.bounds;
    return Math.max((last - first) / Math.max(this.width - 2 * MARGIN, 1), this.axis.leastPerPixel);
  }

  x(position) {
    return (position - this.left) / this.perPixel;
  }

  position(x) {
    return this.left + x * this.perPixel;
  }

  resize(width) {
    const showedAll = this.perPixel >= this.#widest;
    this.width = width;
    this.#set(this.left, showedAll ? Infinity : this.perPixel);
  }

  fit() {
    this.#set(this.left, Infinity);
  }

  pan(pixels) {
    this.#set(this.position(pixels), this.perPixel);
  }

  zoom(factor, x) {
    const perPixel = clamp(this.perPixel / factor, this.axis.leastPerPixel, this.#widest);
    this.#set(this.position(x) - x * perPixel, perPixel);
  }

  // Zoom in on a span that is too narrow to read, and leave room on both sides of it.
  enlarge(from, to) {
    if (this.x(to) - this.x(from) > this.width / 4) return;
    const perPixel = Math.max((to - from) / (0.6 * this.width), this.axis.leastPerPixel);
    this.#set((from + to - this.width * perPixel) / 2, perPixel);
  }

  reveal(frame) {
    const [from, to] = [this.x(this.axis.start[frame]), this.x(this.axis.end[frame])];
    const isInView = to - from > this.width / 2 ? to > 0 && from < this.width : from >= 0 && to <= this.width;
    if (!isInView) this.pan(from - this.width / 3);
  }

  #set(left, perPixel) {
    const [first, last] = this.axis.bounds;
    this.perPixel = Math.min(perPixel, this.#widest);
    this.left = clamp(left, first - MARGIN * this.perPixel, last - (this.width - MARGIN) * this.perPixel);
  }
}
