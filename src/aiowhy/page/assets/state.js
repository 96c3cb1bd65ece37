// The loop after a step: its ready queue, who waits for what, and its timers.
import { button, el, fill, withAttributes } from "./dom.js";
import { NONE, formatTime, grouped } from "./numbers.js";

const MOST_LISTED = 4;
const MOST_WHEN_OPENED = 500;

export function drawState(panel, run, cursor, state) {
  const { stays, timers, holds, texts } = run;
  const who = (lane) => withAttributes(button("link.who", () => cursor.showTask(lane), run.label(lane)), { title: run.label(lane) });
  const said = (text) => withAttributes(el("span.muted", text), { title: text });
  const dueIn = (row) => formatTime(Math.max(timers.due[row] - run.frameEnd(cursor.frame), 0));
  const heldBy = (lock) => {
    const [first, ...others] = state.holds.filter((row) => holds.lock[row] === lock);
    if (first === undefined) return "";
    return `, held by ${texts[holds.holder[first]]}${others.length ? ` and ${grouped(others.length)} more` : ""}`;
  };

  panel.querySelector(".loop").textContent = run.loops.length > 1 ? (run.loops[run.loopAt(cursor.frame)] ?? "") : "";
  drawList(panel.querySelector(".ready"), state.ready, "empty", (row, place) =>
    el("li.queued", el("span.place", `${place + 1}.`), who(stays.lane[row])),
  );
  drawList(panel.querySelector(".waiting"), state.waiting, "no task", (row) =>
    el("li", who(stays.lane[row]), said(`for ${texts[stays.waitsFor[row]]}${heldBy(stays.lock[row])}`)),
  );
  drawList(panel.querySelector(".timers"), state.timers, "none", (row) =>
    el(
      "li",
      timers.lane[row] !== NONE && who(timers.lane[row]),
      said(texts[timers.text[row]]),
      el("span.due", timers.endless[row] ? "never" : `in ${dueIn(row)}`),
    ),
  );
}

function drawList(section, rows, whenEmpty, item, limit = MOST_LISTED) {
  // "And 1 more" would take as much room as the row that it stands for.
  const most = rows.length === limit + 1 ? rows.length : limit;
  const more = `and ${grouped(rows.length - most)} more`;
  const open = () => drawList(section, rows, whenEmpty, item, most + MOST_WHEN_OPENED);
  section.querySelector(".count").textContent = rows.length ? grouped(rows.length) : "";
  fill(
    section.lastElementChild,
    rows.slice(0, most).map(item),
    rows.length === 0 && el("li.empty", whenEmpty),
    rows.length > most && el("li", button("link.more", open, more)),
  );
}
