// The rows of the timeline: lanes under their creators, with tasks of one coroutine folded into one row.
import { NONE, range } from "./numbers.js";

const MOST_UNFOLDED = 8;

export class Rows {
  // Each is { lanes, depth, fold, isFolded }. `fold` names the set of siblings that the row opens or closes.
  list = [];
  #choices = new Map();
  #foldsAll = null;
  #kept = null;

  constructor(run) {
    this.run = run;
    this.ofLane = new Int32Array(run.lanes.length);
    this.children = Map.groupBy(range(0, run.lanes.length), (lane) => run.lanes.parent[lane]);
    this.#build();
  }

  get isAnyFolded() {
    return this.list.some((row) => row.isFolded);
  }

  get canFold() {
    return this.list.some((row) => row.fold);
  }

  toggle(row) {
    this.#choices.set(row.fold, !row.isFolded);
    this.#build();
  }

  toggleAll() {
    this.#foldsAll = !this.isAnyFolded;
    this.#choices.clear();
    this.#build();
  }

  // Keep only these lanes and their creators; or, given null, all.
  keep(lanes) {
    this.#kept = lanes && new Set();
    for (let lane of lanes ?? []) {
      for (; lane !== NONE && !this.#kept.has(lane); lane = this.run.lanes.parent[lane]) this.#kept.add(lane);
    }
    this.#build();
  }

  // Unfold whatever hides a lane's own row.
  unfold(lane) {
    const line = [];
    for (let each = lane; each !== NONE; each = this.run.lanes.parent[each]) line.unshift(each);
    for (const each of line) {
      const row = this.list[this.ofLane[each]];
      if (row?.isFolded) this.toggle(row);
    }
  }

  #build() {
    this.list = [];
    this.ofLane.fill(NONE);
    // A stack, since a chain of creators can be deeper than the call stack.
    const pending = this.#under([NONE], 0).reverse();
    while (pending.length) {
      const row = pending.pop();
      for (const lane of row.lanes) this.ofLane[lane] = this.list.length;
      this.list.push(row);
      for (const child of this.#under(row.lanes, row.depth + 1).reverse()) pending.push(child);
    }
  }

  #under(parents, depth) {
    const { group, loop } = this.run.lanes;
    const lanes = parents.flatMap((lane) => this.children.get(lane) ?? []).filter((lane) => this.#kept?.has(lane) ?? true);
    if (!lanes.length) return [];
    return [...Map.groupBy(lanes, (lane) => `${group[lane]} ${loop[lane]}`)].flatMap(([name, siblings]) => {
      const fold = siblings.length > 1 && `${parents[0]} ${parents.length > 1} ${name}`;
      const isFolded = fold && (this.#choices.get(fold) ?? this.#foldsAll ?? siblings.length > MOST_UNFOLDED);
      if (isFolded) return [{ lanes: siblings, depth, fold, isFolded }];
      return siblings.map((lane, place) => ({ lanes: [lane], depth, fold: place === 0 && fold, isFolded: false }));
    });
  }
}
