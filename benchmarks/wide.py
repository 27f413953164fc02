"""What turntrace adds on the other paths that users reach, each at one and at ten times its size."""

from dataclasses import asdict, replace

from benchmarks.child.tasks import TASKS
from benchmarks.rig import command
from benchmarks.rig.command import number, table
from benchmarks.rig.measuring import measure
from benchmarks.rig.server import Script, Server
from benchmarks.rig.subjects import LANGFUSE, SECOND_BARE, SUBJECTS, TURNTRACE
from benchmarks.rig.workloads import WORKLOADS, Workload

_AGENT = WORKLOADS["agent-openai-agents"]
_TO_LANGFUSE = LANGFUSE | {"TURNTRACE_DESTINATIONS": "langfuse"}
_SCORES = "langfuse/api/public/(scores|ingestion)"
_BOTO3 = {"requirements": ("boto3==1.45.11",), "environment": {"AWS_EC2_METADATA_DISABLED": "true"}}
_METRICS = {"OTEL_METRICS_EXPORTER": "otlp"}
_TO_ALL = LANGFUSE | {
    "TURNTRACE_DESTINATIONS": "langfuse,otlp,telemetry-dev,local,app",
    "TELEMETRY_DEV_API_KEY": "td-benchmark",
    "TELEMETRY_DEV_BASE_URL": "{url}/telemetry-dev",
    "BENCHMARK_START": "app_provider",
    "BENCHMARK_APP_ENDPOINT": "{url}/app/v1/traces",
}


def _heavy(app, **fields):
    return Workload("", app, **{"rounds": 5, "warm_up": 1} | fields)


def _wire(api, streamed, messages, words, turn):
    def at(size):
        options = {"messages": messages * size, "streamed": streamed}
        workload = Workload(
            "", "wire", options | {"api": api}, Script(words * size), peers={}, turn=turn, rounds=7
        )
        if api == "bedrock":
            workload = replace(workload, app="bedrock", options=options, **_BOTO3)
        return f"{messages * size} KB, {words * size} {'chunks' if streamed else 'words'}", workload

    return at


def _embeddings(size):
    options = {"api": "embeddings", "messages": 10 * size, "streamed": False}
    workload = Workload("", "wire", options, Script(10 * size), generates=False, peers={}, turn=5, rounds=7)
    return f"{10 * size} vectors", workload


def _task(name):
    def at(size):
        options, script = {"name": name, "texts": 10 * size}, Script(20 * size)
        workload = Workload("", "benchmarks.child.tasks:call", options, script, generates=False, peers={})
        return f"{10 * size} texts, {20 * size} words", replace(workload, turn=5, rounds=7)

    return at


def _agent(settings, *expects):
    def at(size):
        script = Script(tools=4 * size, at_once=size)
        workload = replace(_AGENT, script=script, settings=settings, expects=expects, peers={}, rounds=10)
        return f"a run with {script.tools} tools", workload

    return at


def _unseen(size):
    options = {"messages": 100 * size, "size": 2000}
    return f"{200 * size} KB", Workload("", "unseen", options, turn=2, rounds=10)


def _huge_prompt(size):
    return f"{size} MB", _heavy("unseen", options={"messages": 1, "size": 1_000_000 * size})


def _long_stream(size):
    return f"{5000 * size} chunks", _heavy("stream", script=Script(words=5000 * size), rounds=3)


def _concurrent(size):
    streams, script = 100 * size, Script(words=10, pause=0.035 * size)
    workload = _heavy(
        "concurrent_streams", options={"streams": streams}, script=script, answers=streams, rounds=5
    )
    return f"{streams} streams", workload


def _many_tools(size):
    script = Script(tools=100 * size, at_once=25 * size)
    return f"{script.tools} tools", replace(_AGENT, script=script, rounds=3, warm_up=1)


def _metrics(size):
    options = {"times": 10 * size}
    fields = {"answers": 10 * size, "settings": _METRICS, "expects": ("otlp/v1/metrics",), "peers": {}}
    return f"{10 * size} calls", _heavy("calls", options=options, rounds=10, **fields)


def _memory(size):
    options = {"api": "chat", "messages": 2, "streamed": False}
    return f"{1000 * size} calls in all", Workload("", "wire", options, peers={}, turn=200 * size, rounds=5)


# Each gives the size in words and the workload, for a multiple of its base size.
CASES = {
    **{
        f"{api}-{name}": _wire(api, *shape)
        for api in ("chat", "responses", "completions", "anthropic", "gemini", "bedrock")
        for name, shape in (("small", (False, 2, 20, 30)), ("large", (True, 100, 500, 2)))
    },
    "embeddings": _embeddings,
    **{name: _task(name) for name in TASKS},
    "unseen-content": _unseen,
    "huge-prompt": _huge_prompt,
    "long-stream": _long_stream,
    "concurrent-streams": _concurrent,
    "many-tools": _many_tools,
    "langfuse": _agent(_TO_LANGFUSE, "langfuse/.*traces", _SCORES),
    "metrics": _metrics,
    "all-destinations": _agent(
        _TO_ALL, _SCORES, *(f"{each}/.*traces" for each in ("langfuse", "otlp", "telemetry-dev", "app"))
    ),
    "memory": _memory,
}


def rows_for(case, sizes, smaller, larger):
    """A row for each subject and content mode, with its results at the two sizes."""
    twins = [
        next(each for each in results if each.subject == SECOND_BARE.name) for results in (smaller, larger)
    ]
    for pair in zip(smaller, larger, strict=True):
        if pair[0].role == "bare" or any(each.cpu is None for each in pair):
            continue
        noise = [max(twin.cpu, each.spread or 0.0) for twin, each in zip(twins, pair, strict=True)]
        measurable = all(each.cpu > own for each, own in zip(pair, noise, strict=True))
        yield {
            "case": case,
            "sizes": sizes,
            "results": [asdict(each) for each in pair],
            "noise": noise,
            "growth": pair[1].cpu / pair[0].cpu if measurable else None,
        }


def wide_table(rows):
    def cells(row):
        first = row["results"][0]

        def both(name):
            return " → ".join(number(each[name]) for each in row["results"])

        counted = not any(each["problem"] for each in row["results"])
        return [
            *(row["case"], " → ".join(row["sizes"]), first["subject"], first["content"], both("cpu")),
            " → ".join(f"±{number(each)}" for each in row["noise"]),
            number(row["growth"]) if counted else "not counted",
            *(both("caller"), both("memory")),
            both("lag") if first["lag"] else "–",
        ]

    header = ["Case", "1x → 10x", "Subject", "Content", "Added CPU, ms", "Noise", "Growth (goal ≤ 10)"]
    header += ["Caller's thread, ms", "Peak memory, MB", "Added to the worst event-loop lag, ms"]
    return table(header, map(cells, rows))


def main():
    parser = command.parser_for(__doc__, CASES, [TURNTRACE.name])
    parser.add_argument("--scale", type=command.positive, default=1, help="multiply both sizes by this")
    options = parser.parse_args()
    subjects = [SUBJECTS[name] for name in dict.fromkeys(options.subjects)]
    server, rows, results = Server(), [], []
    for case in command.chosen(parser, options, CASES):
        sizes, workloads = [], []
        for size in (options.scale, options.scale * 10):
            words, workload = CASES[case](size)
            sizes.append(words)
            workloads.append(command.with_options(replace(workload, name=f"{case} ({words})"), options))
        if options.profile:
            command.print_profiles(server, workloads[1:], options)
            continue
        smaller, larger = (
            measure(server, each, subjects, options.content, options.repeats) for each in workloads
        )
        results += [*smaller, *larger]
        rows += rows_for(case, sizes, smaller, larger)
    if not options.profile:
        command.publish(options, [wide_table(rows)], rows, results)


if __name__ == "__main__":
    main()
