"""The screen of `turntrace explain`: findings, where time and money went, and unused tools."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntrace.model.findings import QUIET_CAUSES
from turntrace.render.diff import diff_lines
from turntrace.render.findings import problem_cost, title, what_keeps_happening, what_to_do
from turntrace.render.text import Phrase, counted, duration, flowed, glyphs, labelled, moment, money, percent
from turntrace.render.totals import cost_cell, headline
from turntrace.store.spending import dearest_call, dearest_results, time_by_activity
from turntrace.store.survey import Problem, Survey, UnusedTools
from turntrace.store.trace import StoredTrace
from turntrace.util.printable import safe

MAX_DETAILED_PROBLEMS, MAX_PROBLEMS, MAX_CHANGED_LINES = 4, 10, 4
MAX_AGENTS, MAX_TOOL_NAMES = 3, 6
MAX_WIDTH_CELLS = 120
_MARGIN = 10  # The width of the column of costs and labels.
_SPENT_ON = {
    "cache_miss": "",
    "loop": " went on repeats",
    "failing_tool": " went on trying again",
    "large_result": " went on sending it the first time",
    "truncated": " went on cut answers",
    "refused": " went on stopped answers",
}
_ACTIVITIES = {
    "first_token": "waiting for first tokens",
    "generating": "generating",
    "whole_reply": "waiting for whole replies",
    "tools": "tools",
    "app": "the app's own code",
}


class Evidence(NamedTuple):
    diff: list[str] | None  # None if the text was not kept.
    shows_old: bool = True  # Not between conversations, where it may be another user's.
    quote: str = ""  # A failing tool's error, or a looping one's arguments and result.


class Explanation:
    def __init__(self, console: Console, whole: bool) -> None:
        self._console, self._whole, self._marks = console, whole, glyphs(console)
        self._width = max(40, min(console.width, MAX_WIDTH_CELLS)) - _MARGIN

    def lines(
        self, survey: Survey, trace: StoredTrace | None, evidence: Callable[[Problem], Evidence]
    ) -> Iterator[Text]:
        scope = f"trace {trace.id[:8]}" if trace else counted(len(survey.trace_ids), "trace")
        yield from flowed([(scope, "bold"), *headline(survey.totals)], self._width + _MARGIN, self._marks)
        yield Text()
        if not survey.problems:
            yield Text("No findings.", "green")
        detailed = survey.problems[: None if self._whole else MAX_DETAILED_PROBLEMS]
        for problem in detailed:
            yield from [Text()] * (problem is not detailed[0])
            yield from self._problem(problem, survey, evidence(problem))
        if others := survey.problems[len(detailed) :]:
            yield Text()
            for problem in others[: MAX_PROBLEMS - len(detailed)]:
                yield from labelled(
                    problem_cost(problem), self._flowed(_title(problem), _how_often(problem)), _MARGIN
                )
            yield Text(f"{'':{_MARGIN}}--all explains all {len(survey.problems):,}.", "dim")
        if trace:
            yield Text()
            yield from labelled("time", self._time(trace), _MARGIN)
            yield from labelled("money", self._money(trace), _MARGIN)
        if unused := survey.unused_tools()[: None if self._whole else MAX_AGENTS]:
            yield Text()
            yield from labelled("unused", (line for each in unused for line in self._unused(each)), _MARGIN)

    def _problem(self, problem: Problem, survey: Survey, evidence: Evidence) -> Iterator[Text]:
        trace_id, row, finding = problem.latest
        facts = [_how_often(problem)]
        if problem.missed_tokens:
            facts.append(f"{problem.missed_tokens:,} tokens not read from the cache")
        if problem.known_cost and (total := survey.totals.known_cost):
            known = "known " * cost_cell(survey.totals).endswith("+")
            facts.append(f"{percent(problem.known_cost / total)} of the {known}cost{_SPENT_ON[finding.code]}")
        facts += [f"{name} {value}" for name, value in problem.shared_labels().items()]
        if len(survey.trace_ids) > 1:
            facts.append(f"first seen {moment(problem.first.row.start_ns, '%m-%d %H:%M')}")
        lines = [*self._wrapped(*_title(problem)), *self._flowed(*facts)]
        lines += self._changes(evidence)
        if evidence.diff and not evidence.shows_old:
            lines += self._wrapped("The text before shows only within one run or session.", "dim")
        if evidence.quote:
            lines += self._flowed(f"> {' '.join(evidence.quote.split())}")
        lines += self._wrapped(f"Advice: {what_to_do(finding)}", "cyan")
        lines += self._wrapped(f"turntrace show {trace_id[:8]} --span {row.id[:8]}", "dim")
        return labelled(problem_cost(problem), lines, _MARGIN, "bold")

    def _changes(self, evidence: Evidence) -> Iterable[Text]:
        if evidence.diff is None:
            return self._wrapped("To see the changed text, set TURNTRACE_LOCAL_PRIVACY=full-debug.", "dim")
        marks = ("-", "+") if evidence.shows_old else ("+",)
        drawn = diff_lines(self._console, evidence.diff, self._width)
        lines = [each for each in drawn if each.plain.startswith(marks)]
        if self._whole or len(lines) <= MAX_CHANGED_LINES:
            return lines
        sides = ([each for each in lines if each.plain[0] == mark] for mark in "-+")
        shown = [each for side in sides for each in side[: MAX_CHANGED_LINES // 2]]
        return [*shown, Text(f"  {self._marks.more}", "dim")]

    def _time(self, trace: StoredTrace) -> Iterator[Text]:
        seconds = time_by_activity(trace)
        total = sum(seconds.values())
        yield Text(f"{duration(total):>7}  in all")
        for activity, spent in sorted(seconds.items(), key=lambda item: -item[1]):
            if spent:
                line = Text(f"{duration(spent):>7}  {_ACTIVITIES[activity]:25} {percent(spent / total):>4}")
                room = min(30, self._width - line.cell_len - 2)
                yield line.append(f"  {self._marks.solid * round(spent / total * room)}".rstrip(), "cyan")

    def _money(self, trace: StoredTrace) -> Iterator[Text]:
        if call := dearest_call(trace):
            facts = [f"dearest turn: {call.turn}, {call.subject or call.name}", cost_cell(call.totals)]
            yield from self._flowed(*facts, f"span {call.id[:8]}")
        if results := dearest_results(trace):
            names = ", ".join(dict.fromkeys(tool.subject or tool.name for tool in results.tools))
            facts = [f"dearest tool result: {names}"]
            facts += [] if results.cost is None else [f"about {money(results.cost)}"]
            facts.append(f"{counted(results.tokens, 'token')}, sent with {counted(results.calls, 'call')}")
            yield from self._flowed(*facts)

    def _unused(self, unused: UnusedTools) -> Iterator[Text]:
        names = [*unused.tool_bytes]
        requests = f"all {unused.requests:,} requests" + (f" of {safe(unused.agent)}" if unused.agent else "")
        facts = [f"{counted(len(names), 'tool')} sent with {requests} and never called"]
        facts.append(f"{percent(unused.share(*names))} of the bytes")
        yield from self._wrapped(": ".join(facts))
        shown = names[: None if self._whole else MAX_TOOL_NAMES]
        parts = [(f"{name} {percent(unused.share(name))}", "yellow") for name in shown]
        yield from self._flowed(*parts, *[(f"{len(names) - len(shown):,} more", "dim")] * (shown != names))

    def _flowed(self, *parts: Phrase) -> Iterator[Text]:
        return flowed(parts, self._width, self._marks)

    def _wrapped(self, words: str, style: str = "") -> Iterable[Text]:
        return Text(words, style).wrap(self._console, self._width)


def _title(problem: Problem) -> tuple[str, str]:
    finding = problem.latest.finding
    words = safe(f"{title(finding.code)}: {what_keeps_happening(problem)}")
    return words, "bold" if finding.cause in QUIET_CAUSES else "bold yellow"


def _how_often(problem: Problem) -> str:
    traces = f" in {len(problem.trace_ids):,} traces" * (len(problem.trace_ids) > 1)
    return "once" if problem.count == 1 else f"{problem.count:,} times{traces}"
