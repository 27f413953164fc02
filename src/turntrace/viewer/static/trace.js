// One trace: its figures and findings, the chart of context, and the waterfall or the conversation.

function traceScreen(id) {
  let trace;
  let turns;
  let chart;
  const select = (span) => adjust({ span });
  const views = { waterfall: waterfall(select), conversation: conversation(select) };
  const viewName = () => (route.view === "conversation" ? "conversation" : "waterfall");
  const summary = h(".summary.across");
  const context = h(".context");
  const tabs = h(".tabs", { role: "tablist" });
  const search = searchBox("Find a span", "Find a span", () => views.waterfall.filter(search.value));
  const { keys: zoomKeys } = views.waterfall;
  const zooming = h(
    ".tools",
    h("span.hint.caption.across", { "data-kind": "call" }, h("i.swatch.wait"), "Wait for first token"),
    search,
    iconButton("minus", "Zoom out (-)", zoomKeys["-"]),
    iconButton("plus", "Zoom in (+), or drag across the bars", zoomKeys["+"]),
    iconButton("fit", "Show the whole trace (0)", zoomKeys[0]),
  );
  const problemButton = h(
    "button",
    { title: "Go to the next error or finding (n)", onclick: () => nextProblem(1) },
    icon("warning"),
    "Next problem",
  );
  const panel = h("aside.details", { hidden: "", "aria-label": "Span" });
  const work = h(
    ".work",
    context,
    h(".toolbar.across", tabs, zooming, problemButton),
    views.waterfall.element,
    views.conversation.element,
  );
  const element = h("main.trace", { hidden: "" });

  function nextProblem(direction) {
    const at = trace.spans.findIndex((span) => span.id === route.span);
    const ordered = [...trace.spans.slice(at + 1), ...trace.spans.slice(0, Math.max(0, at))];
    const next = ordered[direction > 0 ? "find" : "findLast"]((span) => span.is_problem);
    if (next) select(next.id);
  }

  function drawSummary() {
    const label = ([name, value]) =>
      h(
        "span",
        `${name} `,
        LABEL_FILTERS.includes(name) ? link("a", { [name]: value }, value) : h("b", value),
      );
    const figure = ([name, value, note]) =>
      h(".figure", h("span", name), h("b", value), h("small", { title: note }, note));
    const finding = (each) =>
      h(
        "button.finding",
        { "data-tone": each.tone, title: each.text, onclick: () => select(each.span) },
        icon("warning"),
        h("b", each.title),
        h("span", each.text),
        h("em", each.cost),
      );
    fill(
      summary,
      h(
        ".identity",
        h(".title.across", h("h1", { title: trace.name }, trace.name), trace.badges.map(badge)),
        h(
          ".labels.caption",
          h("span", trace.started),
          h("span", h("code", trace.id.slice(0, 8)), copyButton(trace.id, "Copy the trace's id")),
          trace.labels.map(label),
        ),
      ),
      h(".figures", trace.figures.map(figure)),
      trace.findings.length > 0 && h(".findings", trace.findings.map(finding)),
    );
  }

  const loadTrace = loader("trace", (answer) => {
    element.hidden = false;
    trace = answer.missing ? null : answer;
    if (!trace) return fill(element, emptyState("No such trace", answer.missing));
    document.title = `${trace.name} · turntrace`;
    if (!summary.isConnected) fill(element, summary, h(".split", work, panel));
    drawSummary();
    chart = trace.context && stackedBars(trace.context, (bar) => select(bar.span));
    fill(context, chart?.element);
    problemButton.hidden = !trace.spans.some((span) => span.is_problem);
    views.waterfall.show(trace);
    if (turns) views.conversation.show(trace, turns);
  });
  const loadTurns = loader("conversation", (answer) => views.conversation.show(trace, (turns = answer)));
  const loadSpan = loader("span", (span) => {
    // A live update keeps the reader's place.
    const isSame = span?.id === panel.dataset.span;
    const top = isSame ? panel.querySelector(".content")?.scrollTop : 0;
    const wereOpen = isSame ? [...panel.querySelectorAll("details")].map((each) => each.open) : [];
    fill(panel, span ? spanDetails(span, () => select("")) : h("p.note", "This trace has no such span."));
    panel.dataset.span = span?.id;
    panel.querySelectorAll("details").forEach((each, index) => (each.open = wereOpen[index] ?? each.open));
    panel.querySelector(".content")?.scrollTo(0, top);
  });

  async function drawRoute() {
    if (!trace) return;
    const tab = (name, text) =>
      h(
        "button.bare",
        { role: "tab", "aria-selected": name === viewName(), onclick: () => adjust({ view: name }) },
        text,
      );
    fill(tabs, tab("waterfall", "Waterfall"), tab("conversation", "Conversation"));
    for (const [name, view] of Object.entries(views)) view.element.hidden = name !== viewName();
    zooming.hidden = viewName() !== "waterfall";
    panel.hidden = !route.span;
    views[viewName()].select(route.span);
    chart?.select((bar) => bar.span === route.span);
    await Promise.all([
      route.span && loadSpan({ trace: trace.id, span: route.span }),
      viewName() === "conversation" && loadTurns({ trace: trace.id }),
    ]);
  }

  async function refresh() {
    await loadTrace({ trace: id });
    await drawRoute();
  }

  const keys = {
    n: () => nextProblem(1),
    p: () => nextProblem(-1),
    w: () => adjust({ view: "" }),
    c: () => adjust({ view: "conversation" }),
    "/": () => search.focus(),
    Escape: () => (route.span ? select("") : go(listRoute)),
  };
  return {
    id,
    element,
    refresh,
    update: () => (trace ? drawRoute() : refresh()),
    isRunning: () => trace?.running,
    get keys() {
      return trace ? { ...views[viewName()].keys, ...keys } : { Escape: keys.Escape };
    },
  };
}
