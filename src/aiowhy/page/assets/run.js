// One run's data, unpacked into columns, with the look-ups that the views share.
import { NONE, firstWhere, range } from "./numbers.js";

export class Run {
  constructor({ tables, ticksPerSecond, ...facts }) {
    Object.assign(this, facts);
    for (const [name, table] of Object.entries(tables)) this[name] = unpack(table, ticksPerSecond);
    this.stays = joined(this.stays, this.interruptions);
    this.framesOfLane = rowsByLane(this.frames, this.lanes.length);
    this.staysOfLane = rowsByLane(this.stays, this.lanes.length);
    const output = this.eventKinds.indexOf("output");
    this.printed = range(0, this.events.length).filter((event) => this.events.kind[event] === output);
  }

  label(lane) {
    return this.texts[this.lanes.label[lane]];
  }

  // Between steps, the story has its own word for who acted, or none.
  actor(frame) {
    return this.frames.id[frame] ? this.label(this.frames.lane[frame]) : this.texts[this.frames.actor[frame]];
  }

  because(frame) {
    return this.texts[this.frames.because[frame]];
  }

  frameEnd(frame) {
    return this.frames.start[frame] + this.frames.seconds[frame];
  }

  eventsOf(frame) {
    const { kind, text } = this.events;
    return rowsOfFrame(this.events, frame).map((row) => ({
      kind: this.eventKinds[kind[row]],
      text: this.texts[text[row]],
    }));
  }

  sitesRunBy(frame) {
    return rowsOfFrame(this.marks, frame).map((row) => this.marks.site[row]);
  }

  // The loop whose state goes with a frame. Between steps, that is the loop of the step before.
  loopAt(frame) {
    while (frame > 0 && !this.frames.id[frame]) frame -= 1;
    return this.lanes.loop[this.frames.lane[frame]];
  }

  // The rows of `stays`, `timers` and `holds` that hold after a frame.
  stateAfter(frame) {
    const { stays, timers, lanes } = this;
    const loop = this.loopAt(frame);
    const isHere = (other) => other === loop || other === NONE || loop === NONE;
    const held = rowsHolding(stays, frame).filter((row) => isHere(lanes.loop[stays.lane[row]]));
    return {
      ready: held.filter((row) => stays.ready[row] <= frame),
      waiting: held.filter((row) => stays.ready[row] > frame).sort((a, b) => stays.lane[a] - stays.lane[b]),
      timers: rowsHolding(timers, frame).filter((row) => isHere(timers.loop[row])),
      holds: rowsHolding(this.holds, frame),
    };
  }
}

function unpack({ times, numbers }, ticksPerSecond) {
  const table = {};
  for (const [columns, Column, scale] of [[times, Float64Array, ticksPerSecond], [numbers, Int32Array, 1]]) {
    for (const [name, differences] of Object.entries(columns)) {
      const column = (table[name] = new Column(differences.length));
      for (let row = 0, sum = 0; row < column.length; row++) column[row] = (sum += differences[row]) / scale;
      table.length = column.length;
    }
  }
  return table;
}

function joined({ length, ...columns }, more) {
  const table = { length: length + more.length };
  for (const [name, column] of Object.entries(columns)) {
    table[name] = new column.constructor(table.length);
    table[name].set(column);
    table[name].set(more[name], length);
  }
  return table;
}

function rowsByLane(table, laneCount) {
  const rows = Array.from({ length: laneCount }, () => []);
  table.lane.forEach((lane, row) => rows[lane].push(row));
  return rows;
}

function rowsOfFrame(table, frame) {
  const from = (wanted) => firstWhere(table.length, (row) => table.frame[row] >= wanted);
  return range(from(frame), from(frame + 1));
}

function rowsHolding({ first, to, length }, frame) {
  const rows = [];
  for (let row = 0; row < length; row++) if (first[row] <= frame && frame < to[row]) rows.push(row);
  return rows;
}
