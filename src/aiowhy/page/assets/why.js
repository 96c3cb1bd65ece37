// The explanation of what is selected: a step, a task or a finding.
import { button, el, fill, textAndCode, withAttributes, withCode } from "./dom.js";
import { NONE, formatTime, grouped } from "./numbers.js";

const MOST_EVENTS = 50;
const TIME_PARTS = ["running", "delayed", "waiting"];

export function drawWhy(panel, run, cursor) {
  panel.classList.toggle("of-finding", cursor.finding !== null);
  panel.classList.toggle("of-task", cursor.task !== NONE);
  if (cursor.finding) fill(panel, findingCard(run, cursor));
  else if (cursor.task !== NONE) fill(panel, taskCard(run, cursor));
  else fill(panel, stepCard(run, cursor));
  panel.scrollTop = 0;
}

function stepCard(run, cursor) {
  const { frame } = cursor;
  const [actor, cause, events] = [run.actor(frame), run.frames.cause[frame], run.eventsOf(frame)];
  const detail = run.texts[run.frames.detail[frame]];
  const findings = run.findings.filter((finding) => finding.frame === frame);
  const sentence = el(
    "p.sentence",
    frame === run.difference && el("span.tag", "first difference"),
    actor && [el("span.who", actor), run.frames.begins[frame] ? " runs because " : ": "],
    el("span.text", `${run.because(frame)}.`),
    cause !== NONE && stepLink(run, cursor, cause, "← cause: step"),
    findings.map((finding) => button("link", () => cursor.showFinding(finding), el("span.tag", `! ${finding.rule}`))),
  );
  const items = events.slice(0, MOST_EVENTS).map(({ kind, text }) => el(`li.${kind}`, el("span.text", text)));
  if (events.length > MOST_EVENTS) items.push(el("li", `and ${grouped(events.length - MOST_EVENTS)} more`));
  return [sentence, detail && el("p.detail.text", detail), el("ul.events", items)];
}

function stepLink(run, cursor, frame, words) {
  return button("link", () => cursor.go(frame), `${words} ${grouped(run.frames.id[frame])}`);
}

function taskCard(run, cursor) {
  const { lanes, texts } = run;
  const lane = cursor.task;
  const own = run.framesOfLane[lane].filter((frame) => run.frames.id[frame]);
  const chain = run.slowest.find((slow) => slow.lane === lane)?.chain ?? [];
  const life = [texts[lanes.origin[lane]], texts[lanes.ending[lane]]].filter(Boolean).join(" ");
  return [
    el("p.sentence", el("span.who", run.label(lane))),
    el("p.detail.text", life),
    ...(lanes.isTask[lane] ? timeSplit(run, lane) : []),
    el("ul.events", chain.map(([depth, parts]) => withAttributes(el("li", el("span.text", textAndCode(parts))), { style: `margin-left: ${depth}em` }))),
    own.length > 0 &&
      el(
        "p.links",
        stepLink(run, cursor, own[0], "First: step"),
        own.length > 1 && stepLink(run, cursor, own.at(-1), "Last: step"),
      ),
  ];
}

export function lifeOf(run, lane) {
  return TIME_PARTS.reduce((sum, part) => sum + run.lanes[part][lane], 0);
}

// A bar, and its figures.
export function timeSplit(run, lane) {
  const [seconds, whole] = [TIME_PARTS.map((part) => run.lanes[part][lane]), lifeOf(run, lane)];
  const bars = TIME_PARTS.map((part, index) => {
    const bar = el(`i.${part}`);
    bar.style.width = `${whole ? (100 * seconds[index]) / whole : 0}%`;
    return bar;
  });
  const figures = TIME_PARTS.map((part, index) => el("span", `${formatTime(seconds[index])} ${part}`));
  return [el("span.split", bars), el("span.parts", figures)];
}

function findingCard(run, cursor) {
  const { rule, place, message, fix, evidence } = cursor.finding;
  const fact = ({ text, frame }) =>
    el("li", el("span.text", text, " ", run.frames.id[frame] > 0 && stepLink(run, cursor, frame, "step")));
  return [
    el("p.sentence", el("span.tag", `! ${rule}`), el("span.text", place)),
    el("p.detail.text", textAndCode(message)),
    fix && el("p.detail.text", el("b", "Fix: "), withCode(fix)),
    el("ul.events", evidence.map(fact)),
  ];
}
