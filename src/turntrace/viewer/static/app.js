// The frame around both screens: the top bar, the keyboard, the theme and live updates.

const POLL_MS = 1000;
const REST_FACTOR = 4; // After a slow update, wait this many times as long, so a large store does not hold a core.
const SHORTCUTS = [
  ["j  k  ↓  ↑", "Next or previous trace, span or turn"],
  ["Enter", "Open the trace"],
  ["Esc", "Close the span, or go back to the list"],
  ["/", "Search"],
  ["n  p", "Next or previous error or finding"],
  ["w  c", "Waterfall or conversation"],
  ["←  →", "Fold or unfold the span"],
  ["+  -  0", "Zoom in, out, or to the whole trace. Also drag across the bars, or Ctrl and the wheel"],
  ["z", "Zoom to the span. Also a double click"],
  ["[  ]", "Move along the time axis. Also Shift and the wheel"],
  ["t", "Light or dark"],
];

let screen;
let listRoute = {}; // The list's filters, to go back to.
const crumbs = h("nav.across");
const status = h("span.status.caption", { role: "status" });
const help = h(
  "dialog",
  { onclick: () => help.close() },
  h("h2", "Keyboard"),
  pairs(SHORTCUTS.map(([keys, text]) => [keys.split("  ").map((key) => h("kbd", key)), text])),
);

function showStatus(tone, text, title = "") {
  if (status.textContent === text) return;
  Object.assign(status, { textContent: text, title }).dataset.tone = tone;
}

function showFailure(error) {
  showStatus(
    "error",
    "Not connected",
    `${error.message}. Run turntrace view again, and open the URL that it prints.`,
  );
}

function showRoute() {
  if (!route.trace) listRoute = route;
  if (!screen || screen.id !== route.trace) {
    screen?.element.remove();
    screen = route.trace ? traceScreen(route.trace) : listScreen();
    document.title = "turntrace";
    document.body.append(screen.element);
  }
  fill(
    crumbs,
    link("a.brand.across", {}, icon("logo"), "turntrace"),
    link("a", listRoute, "Traces"),
    route.trace && h("code", route.trace.slice(0, 8)),
  );
  return screen.update().catch(showFailure);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  if (HAS_URL) sessionStorage.theme = style.colorScheme;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || help.open) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape" || event.key === "Enter") event.target.blur();
    return;
  }
  const action = { ...screen.keys, t: switchTheme, "?": () => help.showModal() }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

/** Refresh the screen whenever the store has changed, or while it shows something that is running. */
async function followStore(version) {
  let rest = POLL_MS;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, rest));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const latest = await source.ask("version");
      if (latest !== version || screen.isRunning()) await screen.refresh();
      version = latest;
      showStatus("ok", "Live");
    } catch (error) {
      showFailure(error);
    }
    rest = Math.max(POLL_MS, REST_FACTOR * (performance.now() - began));
  }
}

if (HAS_URL) document.documentElement.style.colorScheme = sessionStorage.theme ?? "";
const buttons = [
  iconButton("keys", "Keyboard (?)", () => help.showModal()),
  iconButton("theme", "Light or dark (t)", switchTheme),
];
document.body.append(h("header.top.across", crumbs, status, buttons), help);
addEventListener("keydown", onKey);
showStatus(...(source.isLive ? ["ok", "Live"] : ["plain", "Saved copy"]));
showRoute().then(() => source.isLive && followStore(document.body.dataset.version));
