// For a page that holds part of a run: the whole run in one strip, from which to choose another part.
import { onDrag } from "./dom.js";
import { clamp, formatTime } from "./numbers.js";

export function setUpOverview(strip, { duration, window: held, busy, command }) {
  const bars = strip.querySelector(".bars");
  const span = (element, from, to) => {
    element.hidden = false;
    element.style.left = `min(${(100 * from) / duration}%, 100% - 4px)`;
    element.style.width = `${(100 * (to - from)) / duration}%`;
  };
  const timeAt = ({ clientX }) => duration * clamp((clientX - bars.getBoundingClientRect().left) / bars.clientWidth, 0, 1);
  const choose = (...events) => {
    const [from, to] = events.map(timeAt).sort((a, b) => a - b);
    const typed = (time) => formatTime(time, duration / 2000).replace(" ", "");
    span(strip.querySelector(".chosen"), from, to);
    strip.querySelector(".command").textContent = `${command} --since ${typed(from)}${to > from ? ` --until ${typed(to)}` : ""}`;
  };

  strip.hidden = false;
  strip.firstElementChild.textContent = `Whole run, ${formatTime(duration)}`;
  strip.querySelector("svg").setAttribute("viewBox", `0 -1 ${busy.length} 1`);
  // Any work at all gets a bar that can be seen.
  const outline = busy.map((share, bar) => `V${share ? -Math.max(share, 0.08) : 0}H${bar + 1}`);
  strip.querySelector("path").setAttribute("d", `M0 0${outline.join("")}V0z`);
  span(strip.querySelector(".held"), ...held);
  onDrag(bars, choose, choose);
}
