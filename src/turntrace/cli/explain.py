"""`turntrace explain`."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from rich.text import Text

from turntrace.cli.output import note, print_json_list, with_progress
from turntrace.cli.stored import UserStore
from turntrace.render.explanation import Evidence, Explanation
from turntrace.render.findings import what_to_do
from turntrace.render.text import new_console
from turntrace.store.changes import change_since, missed_call, system_diff, tools_diff
from turntrace.store.index import Filter, index_batch, read_rows
from turntrace.store.reader import Store
from turntrace.store.spending import dearest_call, dearest_results, time_by_activity
from turntrace.store.survey import Problem, Survey
from turntrace.store.trace import StoredSpan, StoredTrace


def explain(
    typed_id: str | None, since: int | None, whole: bool, as_json: bool, details: bool, **labels: Any
) -> None:
    store, keep = UserStore(since or 0), Filter(since_ns=since or 0, **labels)
    trace = None
    if typed_id is None:
        survey = Survey(store.rows(with_progress(store.segments, "Reading")), keep)
        if len(survey.trace_ids) == 1:
            trace = store.find(min(survey.trace_ids))
    else:
        trace = store.find_typed(typed_id)
        batch = index_batch([span.source for span in trace.spans])
        survey = Survey([(batch, read_rows(batch.rows))], keep)
    if not survey.trace_ids:
        note(store.why_nothing("no trace can be read", "no stored trace matches"))
    if details:
        print(json.dumps(_details(survey, trace)))
    elif as_json:
        print_json_list(map(_row, survey.problems))
    elif survey.trace_ids:
        console = new_console()
        # The call that a miss is compared with may be older than `since`.
        evidence = partial(_evidence, Store(store.directory))
        lines = Explanation(console, whole).lines(survey, trace, evidence)
        console.print(Text("\n").join(lines), soft_wrap=True)
    if survey.trace_ids:
        store.say_what_is_missing()


def _evidence(store: Store, problem: Problem) -> Evidence:
    """Return the stored text behind a problem's latest occurrence."""
    trace_id, row, finding = problem.latest
    if row.kind == "tool" and (tool := store.span(trace_id, row.span_id)):
        asked = tool.input_text if finding.code == "loop" else None
        return Evidence([], quote=" -> ".join(filter(None, (asked, tool.error_text or tool.output_text))))
    compare = _COMPARISONS.get(finding.cause)
    if compare is None or (call := store.span(trace_id, row.span_id)) is None:
        return Evidence([])
    named = earlier = missed_call(store, call)
    if named is None and problem.previous and problem.previous.row.agent == row.agent:
        earlier = store.span(problem.previous.trace_id, problem.previous.row.span_id)
    diff = compare(earlier, call) if earlier else []
    is_withheld = not diff and call.output_text is None and finding.cause != "model_changed"
    return Evidence(None if is_withheld else diff, shows_old=named is not None)


_COMPARISONS: dict[str | None, Callable[[StoredSpan, StoredSpan], list[str]]] = {
    "tools_changed": tools_diff,
    "system_changed": system_diff,
    "messages_changed": lambda earlier, call: change_since(earlier, call).diff,
    "model_changed": lambda earlier, call: [f"-{earlier.subject}", f"+{call.subject}"],
}


def _row(problem: Problem) -> dict[str, object]:
    trace_id, row, finding = problem.latest
    return {
        "code": finding.code,
        "count": problem.count,
        "cost": problem.cost,
        "cause": finding.cause,
        "at": problem.place or finding.tool,
        "trace_id": trace_id,
        "span_id": row.id,
        "advice": what_to_do(finding),
        "missed_tokens": problem.missed_tokens or None,
        "cost_is_lower_bound": problem.is_lower_bound,
        "traces": len(problem.trace_ids),
        "labels": problem.shared_labels(),
    }


def _details(survey: Survey, trace: StoredTrace | None) -> dict[str, object]:
    unused = [
        {"tool": name, "agent": each.agent, "requests": each.requests, "share": each.share(name)}
        for each in survey.unused_tools()
        for name in each.tool_bytes
    ]
    found: dict[str, object] = {"findings": [*map(_row, survey.problems)], "unused_tools": unused}
    if trace:
        call, results = dearest_call(trace), dearest_results(trace)
        found["seconds"] = {name: round(spent, 6) for name, spent in time_by_activity(trace).items()}
        found["dearest_turn"] = call and {"turn": call.turn, "span_id": call.id, "cost": call.cost}
        found["dearest_result"] = results and results._asdict() | {
            "tools": [each.subject for each in results.tools]
        }
    return found
