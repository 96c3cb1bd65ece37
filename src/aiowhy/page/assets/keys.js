// The keyboard, and the list of keys that the page shows.
import { el, fill } from "./dom.js";

// [what it does, { key: action }]
const KEYS = [
  ["Step back, forward", { ArrowLeft: "back", ArrowRight: "forward" }],
  ["First, last step", { Home: "first", End: "last" }],
  ["Play or stop", { " ": "play" }],
  ["Go to the cause of this step", { c: "cause" }],
  ["Previous, next step of this task", { "[": "ownBack", "]": "ownForward" }],
  ["Search; then Enter goes to the next match", { "/": "search" }],
  ["Slowest tasks", { s: "slowest" }],
  ["Real time, or one column per step", { t: "axis" }],
  ["Zoom in, zoom out, fit", { "+": "zoomIn", "-": "zoomOut", 0: "fit" }],
  ["Pan left, right", { a: "panLeft", d: "panRight" }],
  ["Fold or unfold all", { f: "fold" }],
  ["In the timeline: choose a task", { ArrowUp: "rowUp", ArrowDown: "rowDown" }],
  ["In the timeline: fold or unfold", { Enter: "foldRow" }],
  ["This list", { "?": "help" }],
];
const ACTION_OF_KEY = Object.assign({ "=": "zoomIn" }, ...KEYS.map(([, actions]) => actions));
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space" };
const TIMELINE_ONLY = new Set(["rowUp", "rowDown", "foldRow"]);

export function setUpKeys(dialog, perform) {
  const entry = ([words, actions]) => [
    el("dt", Object.keys(actions).map((key) => el("kbd", KEY_NAMES[key] ?? key))),
    el("dd", words),
  ];
  fill(dialog.querySelector("dl"), KEYS.flatMap(entry));
  document.addEventListener("keydown", (event) => {
    const action = ACTION_OF_KEY[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || dialog.open || belongsToBrowser(event, action)) return;
    event.preventDefault();
    perform(action);
  });
}

function belongsToBrowser(event, action) {
  const { target, key } = event;
  // Many keyboards need AltGr or Option to type a bracket.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !(event.altKey && "[]".includes(key));
  return (
    isShortcut ||
    target.matches("select, .search") ||
    (key === " " && target.matches('button:focus-visible, [type="checkbox"]')) ||
    (TIMELINE_ONLY.has(action) && !target.matches(".lanes"))
  );
}
