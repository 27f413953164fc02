// Spans as bars on a time axis. Only the rows in view are in the document, so any number scrolls smoothly.

const ROW_PIXELS = 28; // As --row in the style sheet.
const SPARE_ROWS = 10;
const MAX_INDENT_LEVELS = 10;
const MIN_DRAG_PIXELS = 5;
const MIN_WINDOW_SECONDS = 0.0001;
const TICK_PIXELS = 80;

function waterfall(onselect) {
  let spans = [];
  let rows = []; // The spans that are neither folded away nor filtered out.
  let seconds = 1;
  let zoomed = null; // [from, to] in seconds, or null for the whole trace.
  let selectedId;
  let words = "";
  const folded = new Set();
  const axis = h(".track.axis");
  const range = h(".range", { hidden: "" });
  const body = h(".rows", { role: "tree", "aria-label": "Spans" });
  const head = h(
    ".row.head",
    h(".name.across", "Span"),
    axis,
    h(".number.caption", "Time"),
    h(".number.caption.tokens", "Tokens in → out"),
    h(".number.caption", "Cost"),
  );
  const element = h(".waterfall", { tabindex: 0, onscroll: draw, onpointerdown: drag }, head, body, range);
  const visibleTime = () => zoomed ?? [0, seconds];

  function layOut() {
    let foldedDepth = Infinity;
    rows = spans.filter((span) => {
      if (words)
        return [span.name, span.preview, ...span.badges.map((each) => each.text)]
          .join(" ")
          .toLowerCase()
          .includes(words);
      if (span.depth > foldedDepth) return false;
      foldedDepth = folded.has(span.id) ? span.depth : Infinity;
      return true;
    });
    body.style.height = `${Math.max(1, rows.length) * ROW_PIXELS}px`;
    draw();
  }

  function draw() {
    const [from, to] = visibleTime();
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const count = Math.ceil(element.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS;
    const drawn = rows
      .slice(first, first + count)
      .map((span, index) => row(span, first + index, from, to - from));
    fill(body, rows.length ? drawn : h("p.note", "No span matches."));
    fill(
      axis,
      axisTicks(from, to, axis.clientWidth).map(([at, text]) =>
        h("span", { style: { left: percent(at) } }, text),
      ),
    );
  }

  function row(span, position, from, length) {
    // Clamped, as browsers misplace a box that is millions of pixels wide.
    const x = (time) => clamp((time - from) / length, -0.1, 1.1);
    const [left, right] = [x(span.start), x(span.start + span.seconds)];
    const waited =
      span.first_token !== null &&
      h(".wait", {
        style: { width: percent((x(span.start + span.first_token) - left) / (right - left || 1)) },
      });
    const isOpen = !folded.has(span.id);
    const toggle = (event) => (event.stopPropagation(), fold(span.id, isOpen));
    return h(
      ".row",
      {
        role: "treeitem",
        "aria-level": span.depth + 1,
        "aria-selected": span.id === selectedId,
        "aria-expanded": span.has_children ? isOpen : null,
        "data-kind": span.kind,
        "data-tone": span.tone,
        style: { top: `${position * ROW_PIXELS}px` },
        // The second click of a pair, as the first has drawn the row anew.
        onclick: (event) => (event.detail === 2 ? zoomTo(span) : onselect(span.id)),
      },
      h(
        ".name.across",
        { title: span.name },
        h("span.indent", {
          style: { width: `${(words ? 0 : Math.min(span.depth, MAX_INDENT_LEVELS)) * 14}px` },
        }),
        span.has_children
          ? h(
              "button.bare.fold",
              { tabindex: -1, "aria-label": isOpen ? "Fold" : "Unfold", onclick: toggle },
              icon("chevron"),
            )
          : h("span.fold"),
        icon(span.kind),
        h("span.subject", span.subject),
        span.badges.map(badge),
        h("span.preview", span.preview),
      ),
      h(
        ".track",
        { title: span.timing },
        h(".bar", { style: { left: percent(left), width: percent(right - left) } }, waited),
      ),
      h(".number.caption", span.duration),
      h(".number.caption.tokens", span.tokens),
      h(".number.caption", span.cost),
    );
  }

  function fold(id, isFolded) {
    folded[isFolded ? "add" : "delete"](id);
    layOut();
  }

  function setWindow(from, length) {
    length = clamp(length, MIN_WINDOW_SECONDS, seconds);
    from = clamp(from, 0, seconds - length);
    zoomed = length < seconds ? [from, from + length] : null;
    draw();
  }

  /** Scale the window, keeping still the point that is `at` of the way across it. */
  function zoom(factor, at) {
    const [from, to] = visibleTime();
    const span = spans.find((each) => each.id === selectedId);
    at ??= span ? clamp((span.start + span.seconds / 2 - from) / (to - from), 0, 1) : 0.5;
    setWindow(from + (to - from) * at * (1 - factor), (to - from) * factor);
  }

  function zoomTo(span) {
    if (span) setWindow(span.start - span.seconds * 0.1, span.seconds * 1.2);
  }

  function pan(fraction) {
    const [from, to] = visibleTime();
    setWindow(from + (to - from) * fraction, to - from);
  }

  function across(event) {
    const box = axis.getBoundingClientRect();
    return clamp((event.clientX - box.left) / box.width, 0, 1);
  }

  function drag(down) {
    if (down.button || !down.target.closest(".track")) return;
    const dragging = new AbortController();
    const ends = (event) => [across(down), across(event)].sort((a, b) => a - b);
    const move = (event) => {
      const [[low, high], box, frame] = [
        ends(event),
        axis.getBoundingClientRect(),
        element.getBoundingClientRect(),
      ];
      range.hidden = Math.abs(event.clientX - down.clientX) < MIN_DRAG_PIXELS;
      Object.assign(range.style, {
        left: `${box.left + low * box.width}px`,
        width: `${(high - low) * box.width}px`,
        top: `${frame.top}px`,
        height: `${frame.height}px`,
      });
    };
    const finish = (event) => {
      const [[low, high], [from, to]] = [ends(event), visibleTime()];
      if (!range.hidden && event.type === "pointerup")
        setWindow(from + low * (to - from), (high - low) * (to - from));
      range.hidden = true;
      dragging.abort();
    };
    addEventListener("pointermove", move, { signal: dragging.signal });
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, finish, { signal: dragging.signal });
  }

  function wheel(event) {
    const sideways = event.shiftKey
      ? event.deltaX + event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), across(event));
    else if (zoomed && sideways) pan(sideways / axis.clientWidth);
    else return;
    event.preventDefault();
  }

  function select(id) {
    if (id === selectedId) return;
    selectedId = id;
    const position = spans.findIndex((span) => span.id === id);
    // Unfold its ancestors: going up, each is the next span that is less deep.
    for (let above = position, depth = spans[position]?.depth; above >= 0; above--) {
      if (spans[above].depth >= depth) continue;
      folded.delete(spans[above].id);
      depth = spans[above].depth;
    }
    layOut();
    const top = rows.indexOf(spans[position]) * ROW_PIXELS;
    const room = element.clientHeight - head.offsetHeight - ROW_PIXELS;
    if (top < 0) return;
    const nearest = clamp(element.scrollTop, top - room, top);
    element.scrollTop =
      Math.abs(nearest - element.scrollTop) > ROW_PIXELS
        ? top - Math.floor(room / 2 / ROW_PIXELS) * ROW_PIXELS
        : nearest;
  }

  function show(trace) {
    const followsEnd =
      element.scrollTop > 0 && element.scrollTop + element.clientHeight >= element.scrollHeight - ROW_PIXELS;
    spans = trace.spans;
    seconds = Math.max(trace.seconds, MIN_WINDOW_SECONDS);
    layOut();
    if (followsEnd) element.scrollTop = element.scrollHeight;
  }

  function step(by) {
    const next = rows[clamp(rows.findIndex((span) => span.id === selectedId) + by, 0, rows.length - 1)];
    if (next) onselect(next.id);
  }

  function filter(text) {
    words = text.trim().toLowerCase();
    layOut();
  }

  element.addEventListener("wheel", wheel, { passive: false });
  new ResizeObserver(draw).observe(element);
  const keys = {
    ...stepKeys(step),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
    ArrowLeft: () => fold(selectedId, true),
    ArrowRight: () => fold(selectedId, false),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => setWindow(0, seconds),
    z: () => zoomTo(spans.find((span) => span.id === selectedId)),
    "[": () => pan(-0.25),
    "]": () => pan(0.25),
  };
  return { element, show, select, filter, keys };
}

/** Return round times between `from` and `to`, each as its place on the axis and its label. */
function axisTicks(from, to, pixels) {
  const rough = (to - from) / Math.max(1.5, pixels / TICK_PIXELS);
  const [unit, suffix] =
    [
      [3600, "h"],
      [60, "m"],
      [1, "s"],
    ].find(([size]) => rough >= size) ?? (to < 1 ? [0.001, "ms"] : [1, "s"]);
  const power = 10 ** Math.floor(Math.log10(rough / unit));
  const gap = unit * power * [1, 2, 5, 10].find((factor) => unit * power * factor >= rough);
  const ticks = [];
  for (let count = Math.ceil(from / gap); count * gap < to; count++) {
    ticks.push([
      (count * gap - from) / (to - from),
      count ? `${+((count * gap) / unit).toPrecision(10)}${suffix}` : "0",
    ]);
  }
  return ticks.filter(([at]) => (1 - at) * pixels > TICK_PIXELS / 2);
}
