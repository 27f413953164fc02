// What was said: single messages, and the conversation turn by turn.

const MAX_SHOWN_CHARS = 1200;
const MAX_SHOWN_LINES = 14;
const TURNS_AT_ONCE = 100;

/** Show a text's head and tail, where an error or a conclusion usually is, with a button for the rest. */
function longText(whole) {
  const text = whole.trimEnd();
  const [characters, lines] = [MAX_SHOWN_CHARS / 2, MAX_SHOWN_LINES / 2];
  const head = text.slice(0, characters).split("\n").slice(0, lines).join("\n");
  const tail = text.slice(-characters).split("\n").slice(-lines).join("\n");
  if (text.length - head.length - tail.length < 100) return h(".text", text);
  const element = h(
    ".text",
    head,
    h("button.unfold", { onclick: () => fill(element, text) }, "Show the middle"),
    tail,
  );
  return element;
}

function pairs(entries, draw = (value) => value) {
  return h(
    "dl",
    entries.map(([name, value]) => [h("dt", name), h("dd", draw(value))]),
  );
}

function message({ speaker, label, text, fields }) {
  return h(
    "article.message",
    { "data-speaker": speaker },
    h("header.across", h("span", label), copyButton(text)),
    fields ? pairs(fields, longText) : longText(text),
  );
}

/** How a call's request differs from the one before: {summary, tone, lines}. */
function change({ summary, tone, lines }) {
  if (!lines.length) return h("p.change", { "data-tone": tone }, summary);
  const diff = h(
    ".diff",
    lines.map(([sign, text]) => h("div", { "data-sign": sign }, h("span", sign), longText(text))),
  );
  return h(
    "details.change",
    { "data-tone": tone, open: tone === "warning" ? "" : null },
    h("summary", summary),
    diff,
  );
}

function conversation(onselect) {
  let turns = [];
  let [first, last] = [0, TURNS_AT_ONCE];
  let spans = new Map();
  let selectedId;
  let withheld;
  let drawn = new Map(); // Kept while a turn is unchanged, so that a live update leaves unfolded text alone.
  const list = h(".turns");
  const element = h(".conversation", { tabindex: 0 }, list);

  function turn({ span: id, number, change: changed, messages }) {
    const span = spans.get(id);
    const heading = h(
      "button.bare.heading",
      { onclick: () => onselect(id), "data-kind": span?.kind },
      icon(span?.kind ?? "step"),
      number && h("b", number),
      h("span.subject", span?.subject),
      span?.badges.map(badge),
      h("span.figures.caption", [span?.duration, span?.tokens, span?.cost].filter(Boolean).join(" · ")),
    );
    return h("section.turn", { "data-span": id }, heading, changed && change(changed), messages.map(message));
  }

  function draw() {
    const more = (text, widen) => h("button.more", { onclick: () => (widen(), draw()) }, text);
    const keyed = turns.slice(first, last).map((each, index) => {
      const span = spans.get(each.span);
      const key = JSON.stringify([first + index, each, span?.badges, span?.duration]);
      return [key, drawn.get(key) ?? turn(each)];
    });
    drawn = new Map(keyed);
    fill(
      list,
      withheld && emptyState("Content was not captured", withheld),
      first > 0 && more("Show earlier turns", () => (first = Math.max(0, first - TURNS_AT_ONCE))),
      !withheld && [...drawn.values()],
      !withheld && last < turns.length && more("Show later turns", () => (last += TURNS_AT_ONCE)),
    );
    for (const each of drawn.values()) each.classList.toggle("selected", each.dataset.span === selectedId);
  }

  function reveal() {
    const position = turns.findIndex((each) => each.span === selectedId);
    if (position >= 0 && (position < first || position >= last)) {
      [first, last] = [Math.max(0, position - TURNS_AT_ONCE / 2), position + TURNS_AT_ONCE / 2];
    }
    const top = element.scrollTop;
    draw();
    element.scrollTop = top;
    list.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }

  function show(trace, newTurns) {
    const isFirst = !turns.length;
    spans = new Map(trace.spans.map((span) => [span.id, span]));
    [turns, withheld] = [newTurns, trace.withheld];
    (isFirst ? reveal : draw)();
  }

  function select(id) {
    if (id === selectedId) return;
    selectedId = id;
    reveal();
  }

  function step(by) {
    const ids = [...new Set(turns.map((each) => each.span))];
    onselect(ids[clamp(ids.indexOf(selectedId) + by, 0, ids.length - 1)]);
  }

  return { element, show, select, keys: { j: () => step(1), k: () => step(-1) } };
}
