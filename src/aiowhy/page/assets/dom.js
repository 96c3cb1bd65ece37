// Making elements. Strings become text nodes, so no text is ever read as markup.

export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  element.append(...present(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

function present(children) {
  return children.flat().filter(Boolean);
}

// A sentence with its `marked` parts as code. What it quotes is the program's output, and stays as written.
export function withCode(sentence) {
  const parts = sentence.split(/(?<!\S)(?:(".*")|`([^`]+)`)/);
  return parts.map((part, index) => (part && index % 3 === 2 ? el("code", part) : part));
}

// A sentence that comes as text and code in turn.
export function textAndCode(parts) {
  return parts.map((part, index) => (index % 2 ? el("code", part) : part));
}

export function button(classes, onClick, ...children) {
  const element = el(`button.${classes}`, ...children);
  element.addEventListener("click", onClick);
  return element;
}

export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Unlike scrollIntoView, this never moves the page around the panel, or the notebook around the page.
export function scrollWithin(panel, element) {
  const top = element.offsetTop - panel.scrollTop;
  if (top < 0 || top + element.offsetHeight > panel.clientHeight) {
    panel.scrollTop = element.offsetTop - panel.clientHeight / 2;
  }
}

// Calls `move(event, first)` while the pointer is held down, and `end(event, first)` when it lets go.
export function onDrag(element, move, end = () => {}) {
  let first = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    first = event;
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => first && move(event, first));
  element.addEventListener("pointerup", (event) => first && end(event, first));
  element.addEventListener("lostpointercapture", () => (first = null));
}
