"""What turntrace and its peers add to one unchanged app."""

from itertools import groupby

from benchmarks.rig import command
from benchmarks.rig.command import number, table
from benchmarks.rig.measuring import measure, measure_pth
from benchmarks.rig.server import Server
from benchmarks.rig.subjects import (
    BARE,
    SECOND_BARE,
    SUBJECTS,
    TURNTRACE,
    TURNTRACE_ENABLED,
    TURNTRACE_FIRST_RUN,
    sending_every_second,
)
from benchmarks.rig.workloads import WORKLOADS

# Goals, as ours divided by the cheapest valid peer's, and the peers' intervals at which each is judged.
_MEASURES = (
    ("cpu", "CPU, ms, peers at 1 s", 0.5, {"1"}),
    ("cpu", "CPU, ms, peers' defaults", 0.9, {"default"}),
    ("caller", "caller's thread, ms", 0.5, {"1", "default"}),
    ("memory", "peak memory, MB", 0.75, {"1", "default"}),
)
_WHOLE_PROCESS = {
    ("startup", TURNTRACE.name): ("one call, under the launcher", 0.75),
    ("startup", TURNTRACE_FIRST_RUN.name): ("the same, first run on a machine", 0.75),
    ("startup", TURNTRACE_ENABLED.name): ("one call, with `TURNTRACE_ENABLED`", 0.5),
    ("idle", TURNTRACE.name): ("no SDK, under the launcher", 0.33),
    ("idle", TURNTRACE_ENABLED.name): ("no SDK, with `TURNTRACE_ENABLED`", 0.33),
}
# Goals that need no peer: the label, the unit, how many of it make a millisecond, and the limit.
_ABSOLUTE = {
    "pth-unset": ("`.pth`, variable unset", "CPU, ms", 1, 1),
    "pth-false": ("`.pth`, `TURNTRACE_ENABLED=false`", "CPU, ms", 1, 1),
    "httpx": ("httpx request that is no model call", "CPU, µs", 1000, 10),
}


def goal_rows(results, intervals):
    ours = [each for each in results if each.role == "ours" and each.cpu is not None]
    for name, unit, goal, judged_at in _MEASURES:
        if judged_at.isdisjoint(intervals):
            continue
        rivals = [
            each
            for each in results
            if each.role != "peer" or ("1" if each.every_second else "default") in judged_at
        ]
        for result in ours:
            if result.workload in _ABSOLUTE or WORKLOADS[result.workload].whole_process:
                continue
            if result.subject == TURNTRACE.name:
                yield _against_peers(rivals, result, name, result.workload, unit, goal)
            elif name == "memory":
                yield _against_peers(rivals, result, name, f"{result.workload}, first run", unit, goal)
    for result in ours:
        if whole := _WHOLE_PROCESS.get((result.workload, result.subject)):
            yield _against_peers(results, result, "cpu", whole[0], "process CPU, ms", whole[1])
        elif result.workload in _ABSOLUTE:
            label, unit, scale, limit = _ABSOLUTE[result.workload]
            cost, noise = result.cpu * scale, _noise(results, result, "cpu") * scale
            yield _row(result, label, unit, cost, noise, f"< {limit}", cost < limit)


def _against_peers(results, result, name, label, unit, goal):
    any_content = WORKLOADS[result.workload].whole_process
    peers = [
        each
        for each in results
        if (each.role, each.workload, each.problem) == ("peer", result.workload, None)
        and (any_content or each.content == result.content)
    ]
    cost, noise = getattr(result, name), _noise(results, result, name)
    row = _row(result, label, unit, cost, noise, f"≤ {goal}", None)
    if peers:
        cheapest = min(peers, key=lambda each: getattr(each, name))
        row |= {"peer": cheapest.subject, "peer_cost": getattr(cheapest, name)}
        # A peer's cost that is lost in the noise gives no ratio worth stating.
        if row["peer_cost"] > noise and not result.problem:
            row |= {"ratio": cost / row["peer_cost"], "met": cost / row["peer_cost"] <= goal}
    return row


def _row(result, label, unit, cost, noise, goal, met):
    return {
        "workload": label,
        "content": result.content,
        "measure": unit,
        "turntrace": cost,
        "noise": noise,
        "peer": None,
        "peer_cost": None,
        "ratio": None,
        "goal": goal,
        "met": None if result.problem else met,
        "problem": result.problem,
    }


def _noise(results, result, name):
    """How far a second bare process lies from the first, or our own standard error if that is more."""
    twins = [each for each in results if (each.workload, each.subject) == (result.workload, SECOND_BARE.name)]
    spread = 0.0 if name == "memory" else result.spread or 0.0
    return max([spread, *(getattr(each, name) for each in twins)])


def goal_table(rows):
    header = ["Workload", "Content", "Added", "turntrace", "Noise", "Cheapest peer", "Ratio", "Goal", "Met"]
    return table(
        header,
        [
            [
                *(row["workload"], row["content"], row["measure"]),
                *(number(row["turntrace"]), f"±{number(row['noise'])}"),
                f"{number(row['peer_cost'])} {row['peer'] or ''}".strip(),
                *(number(row["ratio"]), row["goal"]),
                "not counted" if row["problem"] else {True: "yes", False: "**no**", None: "–"}[row["met"]],
            ]
            for row in rows
        ],
    )


def subject_table(results):
    def cell(result):
        return f"({number(result.cpu)})" if result.problem else number(result.cpu)

    results = [each for each in results if each.workload not in _ABSOLUTE]
    workloads = list(dict.fromkeys(each.workload for each in results))
    cells = {
        key: " / ".join(map(cell, group))
        for key, group in groupby(results, lambda each: (each.subject, each.workload))
    }
    labels = {BARE.name: "bare (absolute)", SECOND_BARE.name: "second bare (noise)"}
    return table(
        ["Added CPU, ms (content off / on)", *workloads],
        [
            [labels.get(subject, subject), *(cells.get((subject, each), "–") for each in workloads)]
            for subject in dict.fromkeys(each.subject for each in results)
        ],
    )


def at_intervals(names, intervals):
    for subject in (SUBJECTS[name] for name in dict.fromkeys(names)):
        if subject.role != "peer" or "default" in intervals:
            yield subject
        if subject.role == "peer" and "1" in intervals:
            yield sending_every_second(subject)


def main():
    names = [*WORKLOADS, "pth"]
    parser = command.parser_for(__doc__, names, list(SUBJECTS))
    parser.add_argument(
        "--peer-interval",
        nargs="+",
        default=["default", "1"],
        choices=["default", "1"],
        help="peers send at their own interval, every second as turntrace does, or both",
    )
    options = parser.parse_args()
    names = command.chosen(parser, options, names)
    workloads = [command.with_options(WORKLOADS[name], options) for name in names if name != "pth"]
    server = Server()
    if options.profile:
        command.print_profiles(server, workloads, options)
        return
    results = []
    for workload in workloads:
        # A process that ends at once sends only as it exits, whatever its interval.
        intervals = ["default"] if workload.whole_process else options.peer_interval
        subjects = list(at_intervals(options.subjects, intervals))
        results += measure(server, workload, subjects, options.content, options.repeats)
    if "pth" in names:
        results += [measure_pth(WORKLOADS["idle"], value) for value in (None, "false")]
    rows = list(goal_rows(results, options.peer_interval))
    command.publish(options, [goal_table(rows), subject_table(results)], rows, results)


if __name__ == "__main__":
    main()
