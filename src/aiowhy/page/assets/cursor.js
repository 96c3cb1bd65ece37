// What is selected in a run: always a frame, and perhaps a task or a finding as well.
import { NONE, clamp } from "./numbers.js";

export class Cursor extends EventTarget {
  frame = 0;
  task = NONE;
  finding = null;

  constructor(run) {
    super();
    this.run = run;
  }

  get lane() {
    return this.task === NONE ? this.run.frames.lane[this.frame] : this.task;
  }

  get isAtEnd() {
    return this.frame === this.run.frames.length - 1;
  }

  go(frame, { task = NONE, finding = null } = {}) {
    Object.assign(this, { frame: clamp(frame, 0, this.run.frames.length - 1), task, finding });
    this.dispatchEvent(new Event("change"));
  }

  goToCause() {
    const cause = this.run.frames.cause[this.frame];
    if (cause !== NONE) this.go(cause);
  }

  goWithinLane(direction) {
    const own = this.run.framesOfLane[this.lane];
    const next = direction > 0 ? own.find((each) => each > this.frame) : own.findLast((each) => each < this.frame);
    if (next !== undefined) this.go(next);
  }

  showTask(lane, frame = this.frame) {
    this.go(frame === NONE ? this.frame : frame, { task: lane });
  }

  showFinding(finding) {
    this.go(finding.frame === NONE ? this.frame : finding.frame, { finding });
  }
}
