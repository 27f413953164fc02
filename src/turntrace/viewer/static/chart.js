// Stacked bars, for cost over time and for each call's context.

const MIN_SLOTS = 20; // Keeps a few bars from growing wide.
const MAX_MARKERS = 60; // More would hide the bars, which are outlined in any case.

/**
 * Draw {title, series: [{name, colour, total}], ticks: [{value, label}], bars: [{values, texts, label, …}]}.
 * A bar with an `alert` is marked. `onpick` is given the bar that was clicked.
 */
function stackedBars({ title, series, ticks, bars, ends }, onpick) {
  const top = ticks.at(-1).value;
  const slots = Math.max(bars.length, MIN_SLOTS);
  const gap = slots > 200 ? 0 : 0.12;
  const shapes = series.map(() => []);
  const outlines = [];
  const box = (x, y, height) => `M${x + gap} ${100 - y}v${-height}h${1 - 2 * gap}v${height}z`;
  bars.forEach((bar, x) => {
    let y = 0;
    bar.values.forEach((value, index) => {
      const height = (100 * value) / top;
      if (height) shapes[index].push(box(x, y, height));
      y += height;
    });
    if (bar.alert) outlines.push(box(x, 0, y));
  });
  const slot = (x) => ({ left: percent(x / slots), width: percent(1 / slots) });
  const swatch = (each) => h("i.swatch", { "data-colour": each.colour });
  const cursor = h(".cursor", { hidden: "" });
  const selected = h(".cursor.selected", { hidden: "" });
  const tip = h(".tip", { hidden: "" });
  const indexAt = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    return Math.floor(((event.clientX - left) / width) * slots);
  };
  const hover = (x) => {
    const bar = bars[x];
    cursor.hidden = tip.hidden = !bar;
    if (!bar) return;
    Object.assign(cursor.style, slot(x));
    const isLeft = x < slots / 2;
    Object.assign(tip.style, {
      left: isLeft ? percent((x + 1) / slots) : "",
      right: isLeft ? "" : percent(1 - x / slots),
    });
    const lines = series.map(
      (each, index) =>
        bar.texts[index] && h("p.across", swatch(each), h("span", each.name), h("b", bar.texts[index])),
    );
    fill(tip, h("strong", bar.label), lines, bar.alert && h("p.across.alert", bar.alert));
  };
  const marker = ([bar, x]) => {
    const onclick = (event) => (event.stopPropagation(), onpick(bar));
    return h(
      "button.bare.marker",
      { style: { left: percent((x + 0.5) / slots) }, "aria-label": `${bar.label}: ${bar.alert}`, onclick },
      icon("warning"),
    );
  };
  const alerts = bars.map((bar, x) => [bar, x]).filter(([bar]) => bar.alert);
  const plot = h(
    onpick ? ".plot.pickable" : ".plot",
    {
      onpointermove: (event) => hover(indexAt(event)),
      onpointerleave: () => hover(-1),
      onclick: (event) => bars[indexAt(event)] && onpick?.(bars[indexAt(event)]),
    },
    ticks.map((tick) =>
      h(".gridline", { style: { bottom: percent(tick.value / top) } }, h("span", tick.label)),
    ),
    cursor,
    selected,
    alerts.slice(0, MAX_MARKERS).map(([, x]) => h(".cursor.alerted", { style: slot(x) })),
    h(
      "svg",
      { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      shapes.map((shape, index) => h("path", { d: shape.join(""), "data-colour": series[index].colour })),
      h("path.outline", { d: outlines.join("") }),
    ),
    alerts.slice(0, MAX_MARKERS).map(marker),
    tip,
  );
  const legend = series.map((each) =>
    h(
      "span.across",
      { title: each.name },
      swatch(each),
      h("span", each.name),
      each.total && h("b", each.total),
    ),
  );
  const element = h(
    "figure.chart",
    h("figcaption", h("h2", title), h(".legend.caption", legend)),
    plot,
    h(
      ".ends",
      { style: { width: `calc((100% - var(--gutter)) * ${bars.length / slots})` } },
      ends.map((text) => h("span", text)),
    ),
  );
  const select = (isWanted) => {
    const x = bars.findIndex(isWanted);
    selected.hidden = x < 0;
    Object.assign(selected.style, slot(x));
  };
  return { element, select };
}
