// One span in full, in the panel beside the waterfall.

const MAX_SHOWN_MESSAGES = 4;

function spanDetails(span, onclose) {
  const folding = (title, entries) =>
    entries.length > 0 && h("details", h("summary", title), pairs(entries, longText));
  return [
    h(
      "header.across",
      { "data-kind": span.kind },
      icon(span.kind),
      h("h2", span.name, span.number && h("span.muted", span.number)),
      copyButton(span.id, "Copy the span's id"),
      iconButton("close", "Close", onclose),
    ),
    h(
      ".content",
      span.problems.map((each) =>
        h(
          ".problem",
          { "data-tone": each.tone },
          h("strong", each.title),
          each.text && longText(each.text),
          each.advice && h("p", advice(each.advice)),
        ),
      ),
      h(
        ".facts",
        span.facts.map(([name, value]) => h("div", h("span", name), h("b", value))),
      ),
      span.change && change(span.change),
      span.sections.map(section),
      span.withheld && h("p.note", advice(span.withheld)),
      folding("Events", span.events),
      folding("Attributes", span.attributes),
    ),
  ];
}

/** A request's history is folded away, as its newest messages are what a reader is after. */
function section({ title, messages }) {
  const earlier = messages.slice(0, -MAX_SHOWN_MESSAGES);
  const button = h(
    "button.more",
    { onclick: () => button.replaceWith(h("div", earlier.map(message))) },
    "Show earlier messages",
  );
  return [h("h3", title), earlier.length > 0 && button, messages.slice(-MAX_SHOWN_MESSAGES).map(message)];
}
