// Where the page's data comes from: the server, or the file itself. Python has worked out every figure.

const server = {
  isLive: true,
  async ask(question, parameters = {}) {
    const token = new URLSearchParams(location.search).get("token");
    const given = Object.entries({ ...parameters, token }).filter(([, value]) => value);
    const response = await fetch(`/api/${question}?${new URLSearchParams(given)}`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  },
};

function savedFile({ rows, costs, prompts, traces, messages }) {
  // Each message is in the file once, and is referred to by its position.
  const resolved = (part) => ({ ...part, messages: part.messages.map((position) => messages[position]) });
  const textOf = (row) => {
    const { overview, turns } = traces[row.id];
    const said = turns.flatMap((turn) => resolved(turn).messages.map((message) => message.text));
    const names = overview.spans.map((span) => span.name);
    return [row.id, row.session, row.user, ...names, ...said].join("\n").toLowerCase();
  };
  const answers = {
    costs: () => costs,
    prompts: () => prompts,
    traces({ search = "", sort = "time", only, ...labels }) {
      const matching = rows.filter(
        (row) =>
          (!only || row.has[only]) &&
          LABEL_FILTERS.every((name) => !labels[name] || row[name] === labels[name]) &&
          (!search.trim() || textOf(row).includes(search.trim().toLowerCase())),
      );
      return { rows: matching.sort((a, b) => b.order[sort] - a.order[sort]) };
    },
    trace: ({ trace }) => traces[trace]?.overview ?? { missing: "This file does not hold it." },
    conversation: ({ trace }) => traces[trace].turns.map(resolved),
    span({ trace, span }) {
      const details = traces[trace].spans[span];
      return details && { ...details, sections: details.sections.map(resolved) };
    },
  };
  return { isLive: false, ask: async (question, parameters) => answers[question](parameters) };
}

const embedded = document.getElementById("data");
const source = embedded ? savedFile(JSON.parse(embedded.textContent)) : server;

/** Make a function that asks a question and draws the answer, unless it is unchanged or a later one was asked. */
function loader(question, draw) {
  let asked = 0;
  let drawn;
  return async (parameters) => {
    const mine = ++asked;
    const answer = await source.ask(question, parameters);
    const text = JSON.stringify(answer ?? null);
    if (mine !== asked || text === drawn) return;
    drawn = text;
    draw(answer);
  };
}
