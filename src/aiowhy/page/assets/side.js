// The tabbed lists: output so far, the steps, findings, and the slowest tasks.
import { button, el, fill, scrollWithin, textAndCode, withAttributes } from "./dom.js";
import { firstWhere, formatTime, grouped, range } from "./numbers.js";
import { lifeOf, timeSplit } from "./why.js";

// Long lists show this many rows around the current step, and more on request.
const PAGE = 100;

export class SidePanel {
  name = "Output";
  #tabs = new Map();
  #reach = PAGE;

  constructor(panel, run, cursor) {
    Object.assign(this, { run, cursor, list: panel.querySelector(".list") });
    const lists = {
      Output: () => this.#output(),
      Steps: () => this.#steps(),
      Findings: () => this.#findings(),
      Slowest: () => this.#slowest(),
    };
    for (const [name, items] of Object.entries(lists)) {
      const badge = name === "Findings" && run.findings.length > 0 && el("span.tag", `${run.findings.length}`);
      const tab = withAttributes(button("tab", () => this.open(name), name, badge), { role: "tab" });
      this.#tabs.set(name, { tab: panel.firstElementChild.appendChild(tab), items });
    }
  }

  open(name) {
    this.name = name;
    this.draw();
  }

  draw(reach = PAGE) {
    const hadFocus = this.list.contains(document.activeElement) && document.activeElement !== this.list;
    this.#reach = reach;
    for (const [name, { tab }] of this.#tabs) tab.setAttribute("aria-selected", name === this.name);
    this.list.setAttribute("aria-label", this.name);
    fill(this.list, this.#tabs.get(this.name).items());
    const current = [...this.list.querySelectorAll('[aria-current="true"]')].at(-1);
    const shown = current ?? (this.name === "Output" ? [...this.list.querySelectorAll(".printed:not(.later)")].at(-1) : null);
    if (shown) scrollWithin(this.list, shown);
    if (hadFocus) (current ?? this.list).focus({ preventScroll: true });
  }

  #output() {
    const { run, cursor } = this;
    const { frame, text } = run.events;
    const soFar = firstWhere(run.printed.length, (index) => frame[run.printed[index]] > cursor.frame);
    const later = run.printed.length - soFar;
    const line = (index) => {
      const event = run.printed[index];
      const parts = [el("span.text", run.texts[text[event]] || " "), el("span.by", run.actor(frame[event]))];
      const style = index < soFar ? "printed" : "printed.later";
      return item(style, frame[event] === cursor.frame, () => cursor.go(frame[event]), parts);
    };
    const toggle = () => {
      this.showsLater = !this.showsLater;
      this.draw();
    };
    const none = run.keepsText ? "Nothing was printed." : "Output was not recorded.";
    const words = `${this.showsLater ? "Hide" : "Show"} ${grouped(later)} later ${later === 1 ? "line" : "lines"}`;
    return [
      ...this.#around(soFar, this.showsLater ? run.printed.length : soFar, line),
      soFar === 0 && !this.showsLater && el("p.empty", later ? "Nothing printed yet." : none),
      later > 0 && button("item.more", toggle, words),
    ];
  }

  #steps() {
    const { run, cursor } = this;
    return this.#around(cursor.frame, run.frames.length, (frame) =>
      item("step", frame === cursor.frame, () => cursor.go(frame), [
        frame === run.difference && el("span.tag", "differs"),
        el("span.muted", run.frames.id[frame] ? ` ${grouped(run.frames.id[frame])} ` : ""),
        el("span.who", run.actor(frame)),
        el("span.text", ` ${run.because(frame)}`),
      ]),
    );
  }

  #around(middle, length, row) {
    const [from, to] = [Math.max(middle - this.#reach, 0), Math.min(middle + this.#reach, length)];
    const more = (count, side) => count > 0 && button("item.more", () => this.#widen(side), `${grouped(count)} ${side}`);
    return [more(from, "earlier"), ...range(from, to).map(row), more(length - to, "more")];
  }

  #widen(side) {
    const { scrollTop, scrollHeight } = this.list;
    const anchor = this.list.querySelector('[aria-current="true"]')?.offsetTop;
    this.draw(this.#reach * 3);
    const moved = this.list.querySelector('[aria-current="true"]')?.offsetTop - anchor;
    this.list.scrollTop = scrollTop + (moved || (side === "earlier" ? this.list.scrollHeight - scrollHeight : 0));
  }

  #findings() {
    const { run, cursor } = this;
    if (!run.findings.length) return el("p.empty", "No findings.");
    return run.findings.map((finding) =>
      item("finding", finding === cursor.finding, () => cursor.showFinding(finding), [
        el("span.row", el("span.tag", finding.rule), el("span.muted.text", finding.place)),
        el("span.text", textAndCode(finding.message)),
      ]),
    );
  }

  #slowest() {
    const { run, cursor } = this;
    if (!run.slowest.length) return el("p.empty", "No tasks.");
    return run.slowest.map(({ lane, frame }) =>
      item("slow", lane === cursor.task, () => cursor.showTask(lane, frame), [
        el("span.row", el("span.who", run.label(lane)), el("span", formatTime(lifeOf(run, lane)))),
        ...timeSplit(run, lane),
      ]),
    );
  }
}

function item(style, isCurrent, onClick, children) {
  return withAttributes(button(`item.${style}`, onClick, children), { "aria-current": isCurrent });
}
