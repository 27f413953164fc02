// The list of traces, with its filters and the chart of cost.

const PAGE_ROWS = 50;
const TYPING_MS = 200;
const LABEL_FILTERS = ["session", "user", "tenant", "release"];
const PERIODS = {
  "": "All time",
  3600: "Last hour",
  86400: "Last 24 hours",
  604800: "Last 7 days",
  2592000: "Last 30 days",
};

function listScreen() {
  let limit = PAGE_ROWS;
  let typing;
  let shown; // The last answer, which is drawn again as its prompts arrive.
  let charted; // The filters of the chart that is drawn.
  const prompts = {};
  const search = searchBox("Search traces", "Search names, ids and content", () => {
    clearTimeout(typing);
    typing = setTimeout(() => element.isConnected && adjust({ search: search.value }), TYPING_MS);
  });
  const filters = h(".filters");
  const chart = h(".card.costs");
  const table = h(".card.traces");
  const element = h("main.list", h(".toolbar.across", search, filters), chart, table);

  function drawFilters() {
    const choice = (only, text) =>
      h("button", { "aria-pressed": (route.only ?? "") === only, onclick: () => adjust({ only }) }, text);
    const chip = (name) =>
      route[name] &&
      h(
        "button.chip",
        { title: "Remove this filter", onclick: () => adjust({ [name]: "" }) },
        h("span", `${name}: ${route[name]}`),
        icon("close"),
      );
    const options = Object.keys(PERIODS)
      .sort((a, b) => a - b)
      .map((value) => h("option", { value, selected: value === route.seconds ? "" : null }, PERIODS[value]));
    fill(
      filters,
      LABEL_FILTERS.map(chip),
      h(".segments", choice("", "All"), choice("errors", "Errors"), choice("findings", "Findings")),
      source.isLive &&
        h(
          "select",
          { "aria-label": "Period", onchange: (event) => adjust({ seconds: event.target.value }) },
          options,
        ),
    );
  }

  function heading(selector, text, sort) {
    const isSorted = (route.sort ?? "time") === sort;
    return h(
      selector,
      { "aria-sort": isSorted ? "descending" : null },
      h("button.bare", { onclick: () => adjust({ sort }) }, text),
    );
  }

  const labelColumns = () => ["session", "user"].filter((name) => shown.rows.some((row) => row[name]));

  function tableRow(row) {
    const label = (name) => row[name] && link("a", { ...route, [name]: row[name] }, row[name]);
    const onclick = (event) => event.target.closest("a") || go({ trace: row.id });
    return h(
      "tr",
      { onclick },
      h(
        "td",
        h(
          ".name.across",
          link("a.open.across", { trace: row.id }, icon(row.kind), h("span", row.name)),
          h("span.prompt", prompts[row.id]),
          row.badges.map(badge),
        ),
      ),
      labelColumns().map((name) => h("td.wide.muted", label(name))),
      h("td.muted", row.started),
      h("td.number", row.duration),
      h("td.number.wide", row.calls),
      h("td.number", row.tokens),
      h("td.number", row.cost),
    );
  }

  function drawTable() {
    const { rows, more, empty } = shown;
    if (!rows.length) {
      fill(
        table,
        empty
          ? emptyState("No traces yet", empty)
          : emptyState("No trace matches", "Try other words, or remove a filter."),
      );
      return;
    }
    const focused = table.contains(document.activeElement) && document.activeElement.getAttribute("href");
    const titles = h(
      "tr",
      h("th", "Trace"),
      labelColumns().map((name) => h("th.wide.label", name)),
      heading("th.started", "Started", "time"),
      heading("th.number", "Duration", "duration"),
      h("th.number.wide", "Calls"),
      h("th.number", "Tokens"),
      heading("th.number", "Cost", "cost"),
    );
    const showMore = () => ((limit *= 2), showRoute());
    fill(
      table,
      h("table", h("thead", titles), h("tbody", rows.map(tableRow))),
      more && h("button.more", { onclick: showMore }, "Show more"),
    );
    openers()
      .find((each) => each.getAttribute("href") === focused)
      ?.focus({ preventScroll: true });
  }

  const loadRows = loader("traces", (answer) => ((shown = answer), drawTable()));
  const loadCosts = loader("costs", (costs) => {
    chart.hidden = !costs;
    fill(chart, costs && stackedBars(costs).element);
  });
  const openers = () => [...table.querySelectorAll("a.open")];
  const move = (step) => {
    const all = openers();
    all[clamp(all.indexOf(document.activeElement) + step, 0, all.length - 1)]?.focus();
  };

  async function loadPrompts() {
    const ids = (shown?.rows ?? []).filter((row) => !(row.id in prompts)).map((row) => row.id);
    for (let at = 0; at < ids.length; at += PAGE_ROWS) {
      const found = await source.ask("prompts", { traces: ids.slice(at, at + PAGE_ROWS).join() });
      Object.assign(prompts, found);
      if (Object.values(found).some(Boolean)) drawTable();
    }
  }

  async function refresh({ storeChanged = true } = {}) {
    // The rows come first, as they need only the newest indexes. The chart needs them all.
    await loadRows({ ...route, limit });
    await loadPrompts();
    const wanted = { ...route, search: "", sort: "", only: "" };
    if (!element.isConnected || (!storeChanged && charted === hashOf(wanted))) return;
    charted = hashOf(wanted);
    await loadCosts(wanted);
  }

  function update() {
    if (document.activeElement !== search) search.value = route.search ?? "";
    drawFilters();
    if (shown) drawTable();
    return refresh({ storeChanged: false });
  }

  const keys = { ...stepKeys(move), "/": () => search.focus() };
  return { element, update, refresh, keys, isRunning: () => shown?.rows.some((row) => row.running) };
}
