// Searching: the timeline keeps the lanes that match, and Enter goes from match to match.
import { grouped, range } from "./numbers.js";

export function setUpSearch(panel, run, cursor, timeline) {
  const [input, status] = [".search", ".matches"].map((part) => panel.querySelector(part));
  let frames = [];

  function search() {
    const found = input.value.trim() ? findMatches(run, input.value.trim()) : null;
    frames = found?.frames ?? [];
    timeline.matches = found && new Set(frames);
    timeline.rows.keep(found?.lanes ?? null);
    timeline.redraw();
    status.textContent = found ? `${grouped(frames.length)} ${frames.length === 1 ? "step" : "steps"}` : "";
  }

  function jump(isBack) {
    if (!frames.length) return;
    const next = isBack ? frames.findLastIndex((frame) => frame < cursor.frame) : frames.findIndex((frame) => frame > cursor.frame);
    const place = next >= 0 ? next : isBack ? frames.length - 1 : 0;
    cursor.go(frames[place]);
    status.textContent = `${grouped(place + 1)} of ${grouped(frames.length)}`;
  }

  input.addEventListener("input", search);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") jump(event.shiftKey);
    if (event.key !== "Escape") return;
    input.value = "";
    search();
    timeline.reveal();
    timeline.scroller.focus();
  });
}

function findMatches({ texts, frames, events, lanes, printed, eventKinds }, wanted) {
  const needle = wanted.toLowerCase();
  const holds = texts.map((text) => text.toLowerCase().includes(needle));
  const isNamed = (lane) => holds[lanes.label[lane]] || holds[lanes.group[lane]];
  const trouble = eventKinds.indexOf("trouble");
  const searched = [...printed, ...range(0, events.length).filter((event) => events.kind[event] === trouble)];
  const telling = new Set(searched.filter((event) => holds[events.text[event]]).map((event) => events.frame[event]));
  const found = range(0, frames.length).filter((frame) => telling.has(frame) || isNamed(frames.lane[frame]));
  return { frames: found, lanes: [...range(0, lanes.length).filter(isNamed), ...found.map((frame) => frames.lane[frame])] };
}
