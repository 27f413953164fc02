// Builds elements. Strings always become text nodes, so nothing in a trace is ever read as markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** Make an element: h("a.link", {href: "#"}, "text", child). The properties may be left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and what is empty or false is left out. */
function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

const ICONS = {
  logo: "M2 3.5h7M5 8h9M8 12.5h4",
  run: "M8 1.8v2.4M4 4.2h8a1.5 1.5 0 0 1 1.5 1.5v6A1.5 1.5 0 0 1 12 13.2H4a1.5 1.5 0 0 1-1.5-1.5v-6A1.5 1.5 0 0 1 4 4.2ZM6 8v1.5M10 8v1.5",
  call: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14 6.4 9.6 2 8l4.4-1.6Z",
  tool: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  step: "M8 2.5 13.5 8 8 13.5 2.5 8Z",
  chevron: "M6 4l4 4-4 4",
  warning: "M8 2.2 14.2 13H1.8ZM8 6.5v3M8 11.2v.1",
  copy: "M6 6h7.5v7.5H6ZM10 6V2.5H2.5V10H6",
  done: "M3 8.5l3.2 3L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  theme: "M13.3 9.7A5.7 5.7 0 0 1 6.3 2.7a5.7 5.7 0 1 0 7 7Z",
  keys: "M1.5 4h13v8h-13ZM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5 9.5h6",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 4v8M13.5 4v8M5 8h6",
};

function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true, "data-kind": name },
    h("path", { d: ICONS[name] }),
  );
}

function iconButton(name, label, onclick) {
  return h("button.bare.quiet", { title: label, "aria-label": label, onclick }, icon(name));
}

function searchBox(label, placeholder, oninput) {
  return h("input", { type: "search", placeholder, "aria-label": label, oninput });
}

function copyButton(text, label = "Copy") {
  const button = iconButton("copy", label, (event) => {
    event.stopPropagation();
    // Unlike navigator.clipboard, this also works in a notebook's sandboxed frame.
    const write = (copying) => {
      copying.clipboardData.setData("text/plain", text);
      copying.preventDefault();
    };
    document.addEventListener("copy", write, { once: true });
    document.execCommand("copy");
    fill(button, icon("done"));
    setTimeout(() => fill(button, icon("copy")), 1200);
  });
  return button;
}

/** A small label: {text, tone}, where the tone is ok, error, warning, running or plain. */
function badge({ text, tone }) {
  return h("span.badge", { "data-tone": tone, title: text }, text);
}

/** Advice in which `backticks` mark what to type. */
function advice(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

function emptyState(title, text) {
  return h(".empty", icon("logo"), h("h2", title), h("p", advice(text)));
}

function stepKeys(step) {
  return { j: () => step(1), k: () => step(-1), ArrowDown: () => step(1), ArrowUp: () => step(-1) };
}

function percent(fraction) {
  return `${fraction * 100}%`;
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
